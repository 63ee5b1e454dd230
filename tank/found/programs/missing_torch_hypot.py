import numpy as np
import torch


def program(x00):
    c01 = torch.tensor(6.784, dtype=torch.float32)
    y00 = x00.hypot(c01)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-6.55, 0.128, (3,)), dtype=torch.float32)
    return program, [x00]
