import numpy as np
import torch


def program(x00):
    y00 = torch.atan(x00)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.67, 8.75, (3, 5)), dtype=torch.float64)
    return program, [x00]
