import numpy as np
import torch


def program(x00, x01):
    y00 = torch.special.chebyshev_polynomial_t(x00, x01)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(0, 10, (6, 33, 6)), dtype=torch.uint32)
    x01 = torch.tensor(rng.integers(0, 10, (1, 33, 6)), dtype=torch.uint32)
    return program, [x00, x01]
