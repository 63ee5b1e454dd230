import numpy as np
import torch


def program(x00):
    y00 = torch.nn.functional.softmin(x00, 2, dtype=torch.float64)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(-7, 9, (5, 1, 5)), dtype=torch.int32)
    return program, [x00]
