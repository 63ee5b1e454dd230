import numpy as np
import torch


def program(x00):
    y00 = torch.pinverse(x00)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-0.965, 1.01, (1, 1, 8, 9)), dtype=torch.float32)
    return program, [x00]
