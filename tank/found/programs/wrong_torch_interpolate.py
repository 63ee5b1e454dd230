import numpy as np
import torch


def program(x00):
    y00 = torch.nn.functional.interpolate(
        x00, (5, 4, 6), scale_factor=None, mode="nearest-exact", align_corners=None
    )
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.94, 8.9, (4, 3, 2, 4, 4)), dtype=torch.float32)
    return program, [x00]
