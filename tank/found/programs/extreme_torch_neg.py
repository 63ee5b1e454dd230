import numpy as np
import torch


def program(y10):
    y20 = y10.neg()
    return y20


def model():
    rng = np.random.default_rng(0)
    y10 = torch.tensor(rng.integers(-8, 10, (20, 1)), dtype=torch.int64)
    return program, [y10]
