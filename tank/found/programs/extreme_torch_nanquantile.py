import numpy as np
import torch


def program(x00, x01):
    y00 = torch.nanquantile(x00, x01, dim=-1, keepdim=False, interpolation="midpoint")
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-6.94, 8.91, (2, 7, 4, 7)), dtype=torch.float32)
    x01 = torch.tensor(rng.uniform(0.355, 0.71, (7,)), dtype=torch.float32)
    return program, [x00, x01]
