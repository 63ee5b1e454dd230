import numpy as np
import torch


def program(x00):
    y00 = torch.unique(x00, sorted=False, return_inverse=False, return_counts=False, dim=0)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-6.7, -0.034, (3,)), dtype=torch.float32)
    return program, [x00]
