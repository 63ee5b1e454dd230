import numpy as np
import torch


def program(x00):
    y00 = torch.stft(x00, n_fft=16, hop_length=4, center=False, return_complex=True)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.28, 8.79, (5, 17)), dtype=torch.float32)
    return program, [x00]
