import numpy as np
import torch


def program(x00, x01):
    y00 = x00.div(x01, rounding_mode="trunc")
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(2, 10, (1, 9, 1, 5)), dtype=torch.uint8)
    x01 = torch.tensor(rng.integers(1, 10, (9, 5)), dtype=torch.uint8)
    return program, [x00, x01]
