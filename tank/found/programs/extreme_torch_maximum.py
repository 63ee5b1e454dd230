import numpy as np
import torch


def program(x00, x01):
    y00 = x00.maximum(x01)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.94, 8.74, (4, 10, 1, 5)), dtype=torch.float32)
    x01 = torch.tensor(rng.uniform(-8.78, 8.25, (10, 5)), dtype=torch.float32)
    return program, [x00, x01]
