import numpy as np
import torch


def program(x00):
    y00 = torch.linalg.pinv(x00, rtol=None)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-0.847, 1.22, (2, 16, 16)), dtype=torch.float32)
    return program, [x00]
