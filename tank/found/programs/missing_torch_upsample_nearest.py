import numpy as np
import torch


def program(x00):
    y00 = torch.nn.functional.upsample_nearest(x00, scale_factor=0.6)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.94, 8.92, (2, 4, 3, 3)), dtype=torch.float64)
    return program, [x00]
