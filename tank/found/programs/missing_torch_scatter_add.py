import numpy as np
import torch


def program(x00):
    c01 = torch.tensor(0, dtype=torch.int64)
    c02 = torch.tensor(0.658203, dtype=torch.float16)
    y00 = x00.scatter_add(0, c01, c02)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(3.73, 7.45, (5,)), dtype=torch.float16)
    return program, [x00]
