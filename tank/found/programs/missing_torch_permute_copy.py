import numpy as np
import torch


def program(x00):
    y00 = torch.permute_copy(x00, (2, 1, 3, 0))
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(-9, 10, (2, 5, 9, 7)), dtype=torch.int64)
    return program, [x00]
