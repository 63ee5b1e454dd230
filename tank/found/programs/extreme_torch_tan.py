import numpy as np
import torch


def program(x00):
    y00 = torch.tan(x00)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(-8, 9, (5, 5)), dtype=torch.int64)
    return program, [x00]
