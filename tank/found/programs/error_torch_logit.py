import numpy as np
import torch


def program(x00):
    y00 = torch.logit(x00, 0.2)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(0, 2, (4, 6)), dtype=torch.int64)
    return program, [x00]
