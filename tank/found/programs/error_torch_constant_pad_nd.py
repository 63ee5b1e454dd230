import numpy as np
import torch


def program(x00):
    y00 = torch.constant_pad_nd(x00, (-1, 1, -2, 1), 2.0)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.95, 8.7, (5, 1, 33, 4, 4)), dtype=torch.float64)
    return program, [x00]
