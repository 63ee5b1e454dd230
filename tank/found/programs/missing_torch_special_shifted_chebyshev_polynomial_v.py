import numpy as np
import torch


def program(x00, x01):
    y00 = torch.special.shifted_chebyshev_polynomial_v(x00, x01)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.84, 8.84, (5, 10, 5)), dtype=torch.float32)
    x01 = torch.tensor(rng.uniform(-7.55, 3.54, (1, 5)), dtype=torch.float32)
    return program, [x00, x01]
