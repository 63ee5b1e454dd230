import numpy as np
import torch


def program(x00):
    y00 = torch.masked.median(x00, 2, mask=None)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.59, 8.9, (5, 4, 5)), dtype=torch.float32)
    return program, [x00]
