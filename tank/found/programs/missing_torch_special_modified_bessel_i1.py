import numpy as np
import torch


def program(x00):
    y00 = torch.special.modified_bessel_i1(x00)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-4.93, 6.95, (6,)), dtype=torch.float32)
    return program, [x00]
