import numpy as np
import torch


def program(x00):
    y00 = torch.as_strided_copy(x00, (2, 1, 1, 2), (1, 7, 7, 1), storage_offset=0)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-7.23, 6.7, (17,)), dtype=torch.float32)
    return program, [x00]
