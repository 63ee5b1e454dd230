import numpy as np
import torch


def program(x00, x01):
    y00 = torch.linalg.vecdot(x00, x01, dim=0)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-6.59, -3.3, (13,)), dtype=torch.float32)
    x01 = torch.tensor(rng.uniform(-6.42, -3.21, (13,)), dtype=torch.float32)
    return program, [x00, x01]
