import numpy as np
import torch


def program(x00, x01):
    y00 = x00.atan2(x01)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(0, 2, (13, 17, 13)), dtype=torch.bool)
    x01 = torch.tensor(rng.integers(0, 2, (13,)), dtype=torch.bool)
    return program, [x00, x01]
