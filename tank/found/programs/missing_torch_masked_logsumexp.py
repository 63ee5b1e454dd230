import numpy as np
import torch


def program(x00, x01):
    y00 = torch.masked.logsumexp(x00, mask=x01, dim=-1, keepdim=False)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(-8, 8, (13, 4, 1, 4)), dtype=torch.int8)
    x01 = torch.tensor(rng.integers(0, 2, (1, 4)), dtype=torch.bool)
    return program, [x00, x01]
