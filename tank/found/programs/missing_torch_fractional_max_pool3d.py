import numpy as np
import torch


def program(x00):
    y00 = torch.nn.functional.fractional_max_pool3d(
        x00, (2, 3, 4), output_size=2, return_indices=False
    )
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.9, 8.95, (6, 1, 7, 6, 7)), dtype=torch.float32)
    return program, [x00]
