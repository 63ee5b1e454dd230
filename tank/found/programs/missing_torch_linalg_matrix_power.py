import numpy as np
import torch


def program(x00):
    y00 = torch.linalg.matrix_power(x00, -1)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-0.848, 1.23, (4, 4, 4)), dtype=torch.float32)
    return program, [x00]
