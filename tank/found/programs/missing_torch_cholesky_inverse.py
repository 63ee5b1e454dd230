import numpy as np
import torch


def program(x00):
    y00 = torch.cholesky_inverse(x00, upper=False)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(0.032, 0.997, (5, 5)), dtype=torch.float32)
    return program, [x00]
