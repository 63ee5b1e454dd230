import numpy as np
import torch


def program(x00):
    y00 = x00.nan_to_num()
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(-8, 10, (17,)), dtype=torch.int64)
    return program, [x00]
