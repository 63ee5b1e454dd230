import numpy as np
import torch


def program(x00):
    [y00, y01] = torch.nn.functional.max_pool2d(
        x00,
        kernel_size=(3, 2),
        stride=2,
        ceil_mode=True,
        padding=1,
        dilation=(1, 2),
        return_indices=True,
    )
    return y00, y01


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(0, 10, (1, 1, 13, 6)), dtype=torch.uint8)
    return program, [x00]
