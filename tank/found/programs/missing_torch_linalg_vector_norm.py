import numpy as np
import torch


def program(y00):
    y10 = torch.linalg.vector_norm(y00, ord=0.9, dim=(0, 1), keepdim=False)
    return y10


def model():
    rng = np.random.default_rng(0)
    y00 = torch.tensor(rng.uniform(-8.94, 8.8, (2, 33, 7)), dtype=torch.float16)
    return program, [y00]
