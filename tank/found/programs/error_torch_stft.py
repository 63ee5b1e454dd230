import numpy as np
import torch


def program(y10):
    y20 = y10.stft(n_fft=16, hop_length=4, center=True, return_complex=True)
    return y20


def model():
    rng = np.random.default_rng(0)
    y10 = torch.tensor(rng.uniform(-6.68, 8.3, (2, 17)), dtype=torch.float32)
    return program, [y10]
