import numpy as np
import torch


def program(x00):
    c01 = torch.tensor(3.021, dtype=torch.float64)
    y00 = torch.igamma(x00, c01)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(3.33, 6.65, ()), dtype=torch.float64)
    return program, [x00]
