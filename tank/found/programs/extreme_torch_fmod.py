import numpy as np
import torch


def program(x00, x01):
    y00 = torch.fmod(x00, x01)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.79, 8.67, (1, 16, 1, 4)), dtype=torch.float32)
    x01 = torch.tensor(rng.uniform(4.21, 8.43, ()), dtype=torch.float32)
    return program, [x00, x01]
