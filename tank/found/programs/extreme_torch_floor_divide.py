import numpy as np
import torch


def program(x00):
    c01 = torch.tensor(1, dtype=torch.int64)
    y00 = torch.floor_divide(x00, c01)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(-7, -2, (3,)), dtype=torch.int64)
    return program, [x00]
