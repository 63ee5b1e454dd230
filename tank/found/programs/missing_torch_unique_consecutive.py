import numpy as np
import torch


def program(x00):
    y00 = torch.unique_consecutive(x00, return_inverse=False, return_counts=False, dim=-1)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(0.064, 0.975, (1, 3, 1, 6)), dtype=torch.float32)
    return program, [x00]
