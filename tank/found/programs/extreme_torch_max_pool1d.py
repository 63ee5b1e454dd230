import numpy as np
import torch


def program(x00):
    [y00, y01] = torch.nn.functional.max_pool1d(
        x00, kernel_size=3, stride=None, ceil_mode=True, padding=1, dilation=1, return_indices=True
    )
    return y00, y01


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-7.81, 7.43, (3, 2, 8)), dtype=torch.float32)
    return program, [x00]
