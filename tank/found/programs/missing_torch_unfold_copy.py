import numpy as np
import torch


def program(x00):
    y00 = torch.unfold_copy(x00, 0, 3, 2)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(-7, 8, (5,)), dtype=torch.int32)
    return program, [x00]
