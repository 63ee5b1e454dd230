import numpy as np
import torch


def program(x00, x01):
    y00 = x00.gcd(x01)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(0, 10, (4, 5, 16, 6)), dtype=torch.uint8)
    x01 = torch.tensor(rng.integers(0, 10, (4, 5, 16, 6)), dtype=torch.uint8)
    return program, [x00, x01]
