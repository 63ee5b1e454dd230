import numpy as np
import torch


def program(x00):
    c01 = torch.tensor([7, 3, 2, 3, 5], dtype=torch.uint8)
    c02 = torch.tensor([9, 5, 8, 1, 2, 1, 1, 1, 8, 6], dtype=torch.uint8)
    y00 = x00.addr(c01, c02, beta=3, alpha=2)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(0, 10, (5, 10)), dtype=torch.uint8)
    return program, [x00]
