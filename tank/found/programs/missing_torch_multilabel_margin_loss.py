import numpy as np
import torch


def program(x00):
    c01 = torch.tensor(
        [
            [2, 3, 2, 3, 1],
            [1, 1, 4, 3, 1],
            [1, 3, 4, 3, 1],
            [4, 1, 4, 4, 1],
            [4, 4, 4, 0, 1],
            [2, 3, 0, 0, 0],
            [2, 4, 1, 3, 3],
            [3, 1, 4, 1, 2],
            [3, 0, 2, 1, 0],
            [4, 3, 1, 1, 0],
        ],
        dtype=torch.int64,
    )
    y00 = torch.nn.functional.multilabel_margin_loss(x00, c01)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-7.92, 8.55, (10, 5)), dtype=torch.float32)
    return program, [x00]
