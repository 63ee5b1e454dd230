import numpy as np
import torch


def program(x00):
    y00 = x00.sum(dim=-1, keepdim=False)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(0, 10, (3, 5, 1, 6)), dtype=torch.uint8)
    return program, [x00]
