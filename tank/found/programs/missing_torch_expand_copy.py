import numpy as np
import torch


def program(x00):
    y00 = torch.expand_copy(x00, (1, 3, 2))
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(2.47, 4.94, ()), dtype=torch.float32)
    return program, [x00]
