import numpy as np
import torch


def program(x00):
    y00 = torch.nn.functional.adaptive_max_pool3d(x00, (None, 3, 2), False)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.86, 8.79, (5, 4, 4, 2)), dtype=torch.float32)
    return program, [x00]
