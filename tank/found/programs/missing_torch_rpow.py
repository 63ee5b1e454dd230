import numpy as np
import torch


def program(x00, x01):
    y00 = x00.__rpow__(x01)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(-9, 3, (5, 1, 2)), dtype=torch.int32)
    x01 = torch.tensor(rng.integers(0, 2, ()), dtype=torch.int32)
    return program, [x00, x01]
