import numpy as np
import torch


def program(x00):
    y00 = torch.linalg.vector_norm(x00, ord=4, dim=2, keepdim=True)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.3, 8.12, (17, 7, 1, 7)), dtype=torch.float32)
    return program, [x00]
