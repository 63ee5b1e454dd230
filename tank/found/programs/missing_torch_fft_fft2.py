import numpy as np
import torch


def program(x00):
    y00 = torch.fft.fft2(x00, dim=(-3, -2, -1))
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(-9, 10, (6, 3, 9, 5)), dtype=torch.int8)
    return program, [x00]
