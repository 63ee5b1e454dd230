import numpy as np
import torch


def program(x00):
    y00 = torch.squeeze(x00, 0)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-4.27, -2.14, (2, 6)), dtype=torch.float32)
    return program, [x00]
