import numpy as np
import torch


def program(y00, x00):
    y10 = torch.trapezoid(y00, x00, dim=-2)
    return y10


def model():
    rng = np.random.default_rng(0)
    y00 = torch.tensor(rng.integers(0, 10, (5, 5, 5)), dtype=torch.uint8)
    x00 = torch.tensor(rng.integers(0, 10, (5, 5, 5)), dtype=torch.uint8)
    return program, [y00, x00]
