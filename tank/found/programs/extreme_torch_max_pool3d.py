import numpy as np
import torch


def program(x00):
    [y00, y01] = torch.nn.functional.max_pool3d(
        x00, kernel_size=3, stride=None, ceil_mode=True, padding=0, dilation=1, return_indices=True
    )
    return y00, y01


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.85, 8.94, (1, 13, 2, 1, 17)), dtype=torch.float32)
    return program, [x00]
