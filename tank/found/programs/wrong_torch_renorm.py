import numpy as np
import torch


def program(y20):
    y30 = y20.renorm(2, -1, 0.5)
    return y30


def model():
    rng = np.random.default_rng(0)
    y20 = torch.tensor(rng.uniform(-47.7, 29.1, (2, 56, 7)), dtype=torch.float32)
    return program, [y20]
