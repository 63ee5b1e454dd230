import numpy as np
import torch


def program(x00):
    y00 = torch.nn.functional.pad(x00, (-1, 1, -2, 1), "replicate")
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(0, 10, (1, 3, 33, 8)), dtype=torch.uint8)
    return program, [x00]
