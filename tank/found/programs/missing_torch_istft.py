import numpy as np
import torch


def program(x00):
    y00 = x00.istft(n_fft=16, hop_length=4, center=True)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.44, 8.2, (1, 9, 33)), dtype=torch.complex64)
    return program, [x00]
