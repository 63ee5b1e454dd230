import numpy as np
import torch


def program(x00):
    y00 = x00.matrix_exp()
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.74, 8.88, (4, 5, 5)), dtype=torch.float32)
    return program, [x00]
