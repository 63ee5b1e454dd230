import numpy as np
import torch


def program(x00, x01):
    y00 = torch.special.chebyshev_polynomial_v(x00, x01)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.93, 8.95, (33, 1, 33)), dtype=torch.float32)
    x01 = torch.tensor(rng.uniform(-8.64, 8.64, (1, 33, 33)), dtype=torch.float32)
    return program, [x00, x01]
