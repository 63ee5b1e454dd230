import numpy as np
import torch


def program(x00, x01):
    y00 = torch.nn.functional.pairwise_distance(x00, x01, keepdim=True)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(1, 6, (3, 1)), dtype=torch.uint8)
    x01 = torch.tensor(rng.integers(0, 6, (3, 1)), dtype=torch.uint8)
    return program, [x00, x01]
