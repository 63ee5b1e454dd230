import numpy as np
import torch


def program(x00, x01):
    y00 = torch.special.shifted_chebyshev_polynomial_t(x00, x01)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(-9, 10, (8, 13, 5)), dtype=torch.int64)
    x01 = torch.tensor(rng.integers(-9, 10, (8, 13, 5)), dtype=torch.int64)
    return program, [x00, x01]
