import numpy as np
import torch


def program(x00):
    c01 = torch.tensor(
        [
            [-9, -6, -5, 7, 8],
            [-8, -6, -7, 5, 7],
            [3, -2, -3, 3, -4],
            [8, 3, 8, -6, -6],
            [4, -2, 1, 4, -4],
        ],
        dtype=torch.int32,
    )
    y00 = x00.isclose(c01, rtol=1e-07, atol=1e-07, equal_nan=False)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(-9, 10, (5, 5)), dtype=torch.int32)
    return program, [x00]
