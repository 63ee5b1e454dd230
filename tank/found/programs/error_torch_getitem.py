import numpy as np
import torch


def program(y00):
    c11 = torch.tensor([0, 1, 1, 0, 0], dtype=torch.bool)
    y10 = y00.__getitem__(c11)
    return y10


def model():
    rng = np.random.default_rng(0)
    y00 = torch.tensor(rng.integers(-7, 10, (5, 16, 33)), dtype=torch.int32)
    return program, [y00]
