import numpy as np
import torch


def program(x00):
    y00 = torch.msort(x00)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(0, 256, (8000,)), dtype=torch.uint8)
    return program, [x00]
