import numpy as np
import torch


def program(x00):
    [y00, y01] = torch.sort(x00, dim=1, descending=True, stable=True)
    return y00, y01


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(0, 125, (33, 8, 8)), dtype=torch.int64)
    return program, [x00]
