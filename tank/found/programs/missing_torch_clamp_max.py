import numpy as np
import torch


def program(x00, x01):
    y00 = torch.clamp_max(x00, x01)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(-9, 10, (3, 1, 6)), dtype=torch.int64)
    x01 = torch.tensor(rng.integers(-9, 9, (1, 3, 6)), dtype=torch.int64)
    return program, [x00, x01]
