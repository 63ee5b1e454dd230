import numpy as np
import torch


def program(x00, x01):
    y00 = torch.masked.softmin(x00, 0, mask=x01)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-1.58, -0.792, ()), dtype=torch.float32)
    x01 = torch.tensor(rng.integers(0, 2, ()), dtype=torch.bool)
    return program, [x00, x01]
