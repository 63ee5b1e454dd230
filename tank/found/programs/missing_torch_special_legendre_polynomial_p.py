import numpy as np
import torch


def program(x00):
    c01 = torch.tensor([2.417, -0.436, -1.176, -3.505, 1.596], dtype=torch.float32)
    y00 = torch.special.legendre_polynomial_p(x00, c01)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-6.76, 2.2, (5, 1)), dtype=torch.float32)
    return program, [x00]
