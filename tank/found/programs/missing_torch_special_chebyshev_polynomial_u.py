import numpy as np
import torch


def program(x00, x01):
    y00 = torch.special.chebyshev_polynomial_u(x00, x01)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(0, 10, (4, 1, 5)), dtype=torch.uint8)
    x01 = torch.tensor(rng.integers(2, 6, (1,)), dtype=torch.uint8)
    return program, [x00, x01]
