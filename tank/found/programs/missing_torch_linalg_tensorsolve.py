import numpy as np
import torch


def program(x00, x01):
    y00 = torch.linalg.tensorsolve(x00, x01, dims=None)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.86, 8.89, (4, 6, 6, 4)), dtype=torch.float32)
    x01 = torch.tensor(rng.uniform(-5.33, 8, (4, 6)), dtype=torch.float32)
    return program, [x00, x01]
