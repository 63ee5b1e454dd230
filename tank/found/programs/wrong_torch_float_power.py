import numpy as np
import torch


def program(x00, x01):
    y00 = torch.float_power(x00, x01)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(0, 10, (5, 6, 5)), dtype=torch.int32)
    x01 = torch.tensor(rng.integers(0, 10, (5, 6, 5)), dtype=torch.int32)
    return program, [x00, x01]
