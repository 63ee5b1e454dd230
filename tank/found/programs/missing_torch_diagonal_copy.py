import numpy as np
import torch


def program(x00):
    y00 = torch.diagonal_copy(x00, offset=-2, dim1=0, dim2=1)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.82, 8.97, (6, 6, 6)), dtype=torch.float32)
    return program, [x00]
