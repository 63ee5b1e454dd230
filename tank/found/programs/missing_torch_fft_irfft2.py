import numpy as np
import torch


def program(x00):
    y00 = torch.fft.irfft2(x00, dim=(0, -1))
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.99, 8.98, (1, 5, 16, 8)), dtype=torch.float32)
    return program, [x00]
