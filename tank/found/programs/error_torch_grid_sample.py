import numpy as np
import torch


def program(x00, x01):
    y00 = torch.nn.functional.grid_sample(
        x00, x01, mode="nearest", padding_mode="zeros", align_corners=False
    )
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-1.99, 2, (2, 3, 7, 7, 7)), dtype=torch.float32)
    x01 = torch.tensor(rng.uniform(-2, 2, (2, 7, 7, 7, 3)), dtype=torch.float32)
    return program, [x00, x01]
