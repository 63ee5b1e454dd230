import numpy as np
import torch


def program(x00):
    c01 = torch.tensor([2.959, -0.558, 3.158, 4.805, -2.776, 4.337], dtype=torch.float64)
    y00 = x00.inner(c01)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(2.37, 6.68, (6,)), dtype=torch.float64)
    return program, [x00]
