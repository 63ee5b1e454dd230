import numpy as np
import torch


def program(x00):
    y00 = torch.fft.rfft2(x00, norm="ortho")
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(-9, 10, (5, 17, 1)), dtype=torch.int64)
    return program, [x00]
