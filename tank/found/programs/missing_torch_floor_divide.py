import numpy as np
import torch


def program(y00, x11):
    y10 = y00.floor_divide(x11)
    return y10


def model():
    rng = np.random.default_rng(0)
    y00 = torch.tensor(rng.integers(55, 111, ()), dtype=torch.uint8)
    x11 = torch.tensor(rng.integers(4, 10, (5,)), dtype=torch.uint8)
    return program, [y00, x11]
