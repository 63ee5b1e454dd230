import numpy as np
import torch


def program(x00, x01):
    y00 = torch.nn.functional.grid_sample(
        x00, x01, mode="bilinear", padding_mode="border", align_corners=True
    )
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-2, 2, (2, 3, 5, 5, 5)), dtype=torch.float16)
    x01 = torch.tensor(rng.uniform(-2, 1.99, (2, 5, 5, 5, 3)), dtype=torch.float16)
    return program, [x00, x01]
