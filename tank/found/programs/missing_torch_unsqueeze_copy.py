import numpy as np
import torch


def program(x00):
    y00 = torch.unsqueeze_copy(x00, 1)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(0, 10, (4, 1, 1, 16, 33)), dtype=torch.uint8)
    return program, [x00]
