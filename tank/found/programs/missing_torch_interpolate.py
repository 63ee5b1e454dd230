import numpy as np
import torch


def program(x00):
    y00 = torch.nn.functional.interpolate(
        x00,
        size=None,
        scale_factor=0.6,
        mode="bicubic",
        align_corners=None,
        recompute_scale_factor=False,
    )
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(0, 10, (6, 7, 9, 9)), dtype=torch.uint8)
    return program, [x00]
