import numpy as np
import torch


def program(x00):
    y00 = x00.cumprod(0)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-0.462, -0.231, ()), dtype=torch.float32)
    return program, [x00]
