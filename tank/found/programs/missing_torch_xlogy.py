import numpy as np
import torch


def program(x00, x01):
    y00 = x00.xlogy(x01)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-6.24, 2.14, (33,)), dtype=torch.float32)
    x01 = torch.tensor(rng.uniform(3.06, 6.12, ()), dtype=torch.float32)
    return program, [x00, x01]
