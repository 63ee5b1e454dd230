import numpy as np
import torch


def program(x00):
    c01 = torch.tensor([1, 1, 0, 0, 1, 1, 1, 0, 0, 0, 1, 0, 1, 1, 1, 1], dtype=torch.bool)
    y00 = torch.masked.var(x00, mask=c01, dim=None, correction=0, keepdim=True)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(0, 10, (17, 16, 16)), dtype=torch.uint8)
    return program, [x00]
