import numpy as np
import torch


def program(x00, x01):
    y00 = torch.special.hermite_polynomial_h(x00, x01)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.82, 8.95, (2, 7, 5, 7)), dtype=torch.float32)
    x01 = torch.tensor(rng.uniform(-8.23, 8.62, (1, 7, 1, 1)), dtype=torch.float32)
    return program, [x00, x01]
