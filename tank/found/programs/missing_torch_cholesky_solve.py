import numpy as np
import torch


def program(x00, x01):
    y00 = x00.cholesky_solve(x01, upper=True)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-7.74, 8.11, (4, 33, 33)), dtype=torch.float32)
    x01 = torch.tensor(rng.uniform(0, 0.999, (33, 33)), dtype=torch.float32)
    return program, [x00, x01]
