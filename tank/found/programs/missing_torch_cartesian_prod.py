import numpy as np
import torch


def program(x00):
    c01 = torch.tensor([0, 0, 1, 1, 1, 0, 1, 0, 0, 0, 1, 0, 0, 1, 0, 0], dtype=torch.uint8)
    c02 = torch.tensor([0], dtype=torch.uint8)
    y00 = torch.cartesian_prod(x00, c01, c02)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(0, 2, (5,)), dtype=torch.uint8)
    return program, [x00]
