import numpy as np
import torch


def program(x00, x01, x02):
    y00 = x00.scatter_reduce(-1, x01, x02, "sum", include_self=True)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(0, 2, (17, 13)), dtype=torch.bool)
    x01 = torch.tensor(
        [
            [0.0, 2.0],
            [4.0, 2.0],
            [2.0, 3.0],
            [4.0, 0.0],
            [3.0, 0.0],
            [1.0, 4.0],
            [4.0, 0.0],
            [2.0, 4.0],
            [3.0, 2.0],
            [0.0, 4.0],
        ],
        dtype=torch.int64,
    )
    x02 = torch.tensor(rng.integers(0, 2, (17, 2)), dtype=torch.bool)
    return program, [x00, x01, x02]
