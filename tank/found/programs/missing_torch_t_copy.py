import numpy as np
import torch


def program(x00):
    y00 = torch.t_copy(x00)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-3.34, -1.67, ()), dtype=torch.float16)
    return program, [x00]
