import numpy as np
import torch


def program(x00, x01):
    y00 = torch.special.zeta(x00, x01)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(4, 8, (4,)), dtype=torch.float64)
    x01 = torch.tensor(rng.uniform(1.76, 3.51, (4,)), dtype=torch.float64)
    return program, [x00, x01]
