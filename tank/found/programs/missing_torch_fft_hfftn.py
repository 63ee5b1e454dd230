import numpy as np
import torch


def program(x00):
    y00 = torch.fft.hfftn(x00, dim=-3)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.96, 8.95, (5, 33, 7)), dtype=torch.float32)
    return program, [x00]
