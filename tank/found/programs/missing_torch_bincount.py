import numpy as np
import torch


def program(x00):
    c01 = torch.tensor([-2, -6, 4, -8, 2, -1], dtype=torch.int16)
    y00 = torch.bincount(x00, weights=c01, minlength=2)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(2, 5, (6,)), dtype=torch.int16)
    return program, [x00]
