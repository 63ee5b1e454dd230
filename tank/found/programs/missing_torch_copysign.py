import numpy as np
import torch


def program(x00, x01):
    y00 = torch.copysign(x00, x01)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.87, 8.77, (10, 1, 5)), dtype=torch.float32)
    x01 = torch.tensor(rng.uniform(-8.85, 8.62, (10, 5)), dtype=torch.float32)
    return program, [x00, x01]
