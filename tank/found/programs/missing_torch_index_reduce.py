import numpy as np
import torch


def program(x00, x02):
    c01 = torch.tensor([0, 2, 2, 0, 1, 1, 0, 4, 0, 3], dtype=torch.int64)
    y00 = torch.index_reduce(x00, 1, c01, x02, "mean", include_self=False)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8, 7.9, (5, 5)), dtype=torch.float32)
    x02 = torch.tensor(rng.uniform(-8.65, 8.45, (5, 10)), dtype=torch.float32)
    return program, [x00, x02]
