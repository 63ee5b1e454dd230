import numpy as np
import torch


def program(x00):
    y00 = torch.transpose_copy(x00, 0, 0)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(-7, -2, (4,)), dtype=torch.int8)
    return program, [x00]
