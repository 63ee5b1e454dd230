import numpy as np
import torch


def program(x00):
    y00 = torch.masked.std(x00, mask=None, dim=0, unbiased=True, keepdim=True)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.4, 6.6, (17,)), dtype=torch.float32)
    return program, [x00]
