import numpy as np
import torch


def program(x00):
    y00 = torch.nn.functional.fractional_max_pool2d(
        x00, (2, 2), output_size=(2, 3), return_indices=False
    )
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-7.17, 5.75, (1, 1, 4, 4)), dtype=torch.float16)
    return program, [x00]
