import numpy as np
import torch


def program(x00):
    c01 = torch.tensor(4.426, dtype=torch.float32)
    y00 = torch.special.shifted_chebyshev_polynomial_w(x00, c01)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-0.05, -0.025, ()), dtype=torch.float32)
    return program, [x00]
