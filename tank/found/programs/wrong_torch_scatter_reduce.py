import numpy as np
import torch


def program(x00, x02):
    c01 = torch.tensor(
        [[3, 5], [2, 6], [0, 8], [6, 2], [1, 9], [5, 7], [9, 0], [8, 1], [7, 3], [4, 4]],
        dtype=torch.int64,
    )
    y00 = x00.scatter_reduce(0, c01, x02, "amin", include_self=False)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.88, 8.72, (17, 9)), dtype=torch.float32)
    x02 = torch.tensor(rng.uniform(-8.93, 7.88, (17, 8)), dtype=torch.float32)
    return program, [x00, x02]
