import numpy as np
import torch


def program(x00):
    y00 = x00.logcumsumexp(1)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.83, 9, (33, 7, 7)), dtype=torch.float32)
    return program, [x00]
