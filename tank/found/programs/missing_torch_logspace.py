import numpy as np
import torch


def program(x00):
    y00 = torch.logspace(x00, 4, 2, 3.0, dtype=torch.int64, device="cpu")
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(0, 2, ()), dtype=torch.int64)
    return program, [x00]
