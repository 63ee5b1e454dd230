import numpy as np
import torch


def program(x00):
    c01 = torch.tensor(
        [[0, 0, 1, 3, 5], [0, 0, 1, 3, 5], [0, 0, 1, 3, 5], [0, 0, 1, 3, 5], [0, 0, 1, 3, 5]],
        dtype=torch.int64,
    )
    y00 = torch._segment_reduce(x00, "min", axis=1, unsafe=False, initial=2, offsets=c01)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.96, 8.77, (5, 5, 5)), dtype=torch.float32)
    return program, [x00]
