import numpy as np
import torch


def program(x00):
    y00 = torch.nn.functional.interpolate(
        x00, (5, 6), scale_factor=None, mode="bicubic", align_corners=True
    )
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.88, 8.96, (6, 6, 17, 2)), dtype=torch.float32)
    return program, [x00]
