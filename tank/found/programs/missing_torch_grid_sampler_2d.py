import numpy as np
import torch


def program(x00, x01):
    y00 = torch.grid_sampler_2d(x00, x01, 0, 2, True)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-1.99, 2, (2, 3, 5, 7)), dtype=torch.float32)
    x01 = torch.tensor(rng.uniform(-1.93, 1.85, (2, 1, 10, 2)), dtype=torch.float32)
    return program, [x00, x01]
