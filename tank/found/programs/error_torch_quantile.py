import numpy as np
import torch


def program(x00):
    y00 = torch.quantile(x00, 0.5)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-6.16, -3.08, (13,)), dtype=torch.float32)
    return program, [x00]
