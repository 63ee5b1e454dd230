import numpy as np
import torch


def program(x00):
    c01 = torch.tensor([[1, 1, 1, 1]], dtype=torch.bool)
    y00 = x00.masked_select(c01)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(-5, -2, (1, 4)), dtype=torch.int32)
    return program, [x00]
