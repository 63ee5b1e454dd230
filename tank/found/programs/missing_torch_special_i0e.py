import numpy as np
import torch


def program(x00):
    y00 = torch.special.i0e(x00)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(1, 2, (4,)), dtype=torch.float32)
    return program, [x00]
