import numpy as np
import torch


def program(x00, x01):
    y00 = x00.diagonal_scatter(x01, 1)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(-8, 10, (5, 3)), dtype=torch.int32)
    x01 = torch.tensor(rng.integers(2, 5, (2,)), dtype=torch.int32)
    return program, [x00, x01]
