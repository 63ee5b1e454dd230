import numpy as np
import torch


def program(x00, x01):
    y00 = torch.polar(x00, x01)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(0.13, 8.99, (5, 13, 5)), dtype=torch.float32)
    x01 = torch.tensor(rng.uniform(-8.77, 8.89, (5, 13, 5)), dtype=torch.float32)
    return program, [x00, x01]
