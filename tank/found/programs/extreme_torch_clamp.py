import numpy as np
import torch


def program(x00, x01):
    y00 = x00.clamp(x01, None)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.88, 8.9, (5, 10, 5)), dtype=torch.float32)
    x01 = torch.tensor(rng.uniform(-8.91, 8.87, (5, 10, 5)), dtype=torch.float32)
    return program, [x00, x01]
