import numpy as np
import torch


def program(x00):
    y00 = torch.fft.fft(x00, n=10, dim=1, norm="ortho")
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.9, 7.95, (5, 6, 4)), dtype=torch.float32)
    return program, [x00]
