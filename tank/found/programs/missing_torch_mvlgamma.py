import numpy as np
import torch


def program(x00):
    y00 = x00.mvlgamma(5)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(2, 5, (5,)), dtype=torch.int16)
    return program, [x00]
