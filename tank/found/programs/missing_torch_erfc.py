import numpy as np
import torch


def program(x00):
    y00 = x00.erfc()
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(1.59, 3.19, (5, 1)), dtype=torch.float32)
    return program, [x00]
