import numpy as np
import torch


def program(x00):
    y00 = torch.digamma(x00)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-5.34, 5.59, (13,)), dtype=torch.float64)
    return program, [x00]
