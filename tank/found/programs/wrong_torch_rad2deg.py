import numpy as np
import torch


def program(y00):
    y10 = torch.rad2deg(y00)
    return y10


def model():
    rng = np.random.default_rng(0)
    y00 = torch.tensor(rng.integers(4, 9, (2, 2)), dtype=torch.uint8)
    return program, [y00]
