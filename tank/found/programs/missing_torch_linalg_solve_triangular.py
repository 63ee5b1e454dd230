import numpy as np
import torch


def program(x00, x01):
    y00 = torch.linalg.solve_triangular(x00, x01, upper=False, left=True, unitriangular=True)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-1.51, 7.04, (6, 1, 1)), dtype=torch.float32)
    x01 = torch.tensor(rng.uniform(-2.04, 6.23, (6, 1, 1)), dtype=torch.float32)
    return program, [x00, x01]
