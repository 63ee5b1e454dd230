import numpy as np
import torch


def program(x00):
    y00 = torch.fft.ifft(x00, n=10, dim=1, norm="ortho")
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.76, 8.89, (4, 8, 7)), dtype=torch.float64)
    return program, [x00]
