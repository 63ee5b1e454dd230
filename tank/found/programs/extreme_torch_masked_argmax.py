import numpy as np
import torch


def program(x00):
    c01 = torch.tensor(
        [
            [[1, 1, 0, 0, 1, 1, 0, 1, 1]],
            [[0, 1, 1, 0, 1, 0, 0, 1, 0]],
            [[1, 0, 1, 0, 0, 0, 0, 0, 1]],
            [[0, 1, 1, 0, 1, 0, 1, 1, 1]],
            [[0, 1, 0, 1, 0, 1, 1, 1, 0]],
            [[1, 0, 0, 0, 1, 1, 0, 1, 1]],
            [[1, 0, 0, 1, 0, 0, 0, 1, 1]],
            [[0, 0, 0, 0, 0, 1, 1, 1, 0]],
            [[1, 0, 1, 1, 1, 1, 1, 0, 1]],
        ],
        dtype=torch.bool,
    )
    y00 = torch.masked.argmax(x00, mask=c01, dim=0, keepdim=True)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.96, 7.99, (5, 9, 1, 9)), dtype=torch.float32)
    return program, [x00]
