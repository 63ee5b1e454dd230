import numpy as np
import torch


def program(x00, x01):
    y00 = torch.as_strided_scatter(x00, x01, (2, 2), (1, 2), storage_offset=0)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(-8, 4, (3, 3)), dtype=torch.int64)
    x01 = torch.tensor(rng.integers(-6, 6, (2, 2)), dtype=torch.int64)
    return program, [x00, x01]
