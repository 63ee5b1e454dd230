import numpy as np
import torch


def program(x00):
    y00 = x00.norm("nuc", [1, 2])
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.64, 8.82, (5, 5, 1)), dtype=torch.float32)
    return program, [x00]
