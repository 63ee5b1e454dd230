import numpy as np
import torch


def program(x00):
    [y00, y01] = torch.unravel_index(x00, (4, 5))
    return y00, y01


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(1, 13, (4, 2)), dtype=torch.int64)
    return program, [x00]
