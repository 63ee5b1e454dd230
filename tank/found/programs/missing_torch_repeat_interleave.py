import numpy as np
import torch


def program(x00):
    c01 = torch.tensor([0, 1, 2], dtype=torch.int64)
    y00 = x00.repeat_interleave(repeats=c01, dim=1)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.41, 8, (2, 3, 5)), dtype=torch.float64)
    return program, [x00]
