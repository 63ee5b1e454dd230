import numpy as np
import torch


def program(x00):
    y00 = torch.nn.functional.upsample_bilinear(x00, scale_factor=1.7)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.91, 8.88, (8, 3, 4, 4)), dtype=torch.float32)
    return program, [x00]
