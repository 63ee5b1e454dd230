import numpy as np
import torch


def program(x00):
    y00 = torch.special.bessel_j1(x00)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(0, 2, (3,)), dtype=torch.int32)
    return program, [x00]
