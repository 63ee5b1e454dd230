import numpy as np
import torch


def program(x00):
    y00 = torch.log_softmax(x00, 1, dtype=torch.float64)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-5.34, 1.89, (2, 2)), dtype=torch.float32)
    return program, [x00]
