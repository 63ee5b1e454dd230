import numpy as np
import torch


def program(x00):
    c01 = torch.tensor(6.273, dtype=torch.float32)
    y00 = torch.nextafter(x00, c01)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-7.3, 2.23, (5, 5)), dtype=torch.float32)
    return program, [x00]
