import numpy as np
import torch


def program(x00):
    c01 = torch.tensor([1.021, -2.43, 5.303, -0.899, 4.997], dtype=torch.float32)
    y00 = torch.special.chebyshev_polynomial_w(x00, c01)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-5.9, -0.47, (5, 1)), dtype=torch.float32)
    return program, [x00]
