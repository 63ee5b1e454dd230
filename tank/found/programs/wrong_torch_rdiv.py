import numpy as np
import torch


def program(x00, x01):
    y00 = x00.__rdiv__(x01)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(1, 10, (10, 1, 4)), dtype=torch.uint8)
    x01 = torch.tensor(rng.integers(3, 7, (4,)), dtype=torch.uint8)
    return program, [x00, x01]
