import numpy as np
import torch


def program(x00):
    y00 = torch.nn.functional.adaptive_max_pool2d(x00, (2, 3), False)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.68, 8.8, (7, 4, 4)), dtype=torch.float32)
    return program, [x00]
