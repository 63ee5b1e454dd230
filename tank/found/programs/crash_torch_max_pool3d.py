import numpy as np
import torch


def program(x00):
    [y00, y01] = torch.nn.functional.max_pool3d(
        x00,
        kernel_size=(3, 2, 3),
        stride=2,
        ceil_mode=False,
        padding=0,
        dilation=1,
        return_indices=True,
    )
    return y00, y01


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(-9, 10, (5, 5, 3, 6, 5)), dtype=torch.int32)
    return program, [x00]
