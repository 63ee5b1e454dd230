import numpy as np
import torch


def program(y10):
    y20 = y10.cfloat()
    return y20


def model():
    rng = np.random.default_rng(0)
    y10 = torch.tensor(rng.integers(0, 2, (17, 11)), dtype=torch.bool)
    return program, [y10]
