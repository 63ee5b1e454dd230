import numpy as np
import torch


def program(x00):
    y00 = torch.tan(x00)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.88, 8.95, (17, 16)), dtype=torch.float32)
    return program, [x00]
