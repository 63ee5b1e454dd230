import numpy as np
import torch


def program(x00):
    [y00, y01] = torch.nn.functional.max_pool2d(
        x00,
        kernel_size=3,
        stride=None,
        ceil_mode=False,
        padding=0,
        dilation=(1, 2),
        return_indices=True,
    )
    return y00, y01


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(-9, 9, (33, 2, 7, 6)), dtype=torch.int32)
    return program, [x00]
