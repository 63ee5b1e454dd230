import numpy as np
import torch


def program(x00):
    y00 = torch.linalg.svdvals(x00)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-6.52, 8.24, (6, 6)), dtype=torch.float64)
    return program, [x00]
