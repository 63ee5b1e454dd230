import numpy as np
import torch


def program(x00):
    y00 = torch.special.i1(x00)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(-2, 0, (5,)), dtype=torch.int8)
    return program, [x00]
