import numpy as np
import torch


def program(x00):
    c01 = torch.tensor(7, dtype=torch.uint8)
    y00 = torch.remainder(x00, c01)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(2, 4, ()), dtype=torch.uint8)
    return program, [x00]
