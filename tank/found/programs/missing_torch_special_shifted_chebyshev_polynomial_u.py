import numpy as np
import torch


def program(x00, x01):
    y00 = torch.special.shifted_chebyshev_polynomial_u(x00, x01)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(-9, 10, (6, 10, 5)), dtype=torch.int8)
    x01 = torch.tensor(rng.integers(-9, 9, (10, 5)), dtype=torch.int8)
    return program, [x00, x01]
