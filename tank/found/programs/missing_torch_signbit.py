import numpy as np
import torch


def program(x00):
    y00 = torch.signbit(x00)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.97, 8.99, (20, 20)), dtype=torch.float32)
    return program, [x00]
