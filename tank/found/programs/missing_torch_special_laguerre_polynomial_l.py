import numpy as np
import torch


def program(x00):
    c01 = torch.tensor(1, dtype=torch.int32)
    y00 = torch.special.laguerre_polynomial_l(x00, c01)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(-8, 2, (8,)), dtype=torch.int32)
    return program, [x00]
