import numpy as np
import torch


def program(y00):
    y10 = y00.nansum(dim=-1, keepdim=False)
    return y10


def model():
    rng = np.random.default_rng(0)
    y00 = torch.tensor(rng.integers(0, 9, (7, 7)), dtype=torch.uint8)
    return program, [y00]
