import numpy as np
import torch


def program(x00, x02):
    c01 = torch.tensor(
        [
            [1, -4, -4, -3, 2, 8, -5],
            [-7, 4, 3, -7, 7, 8, 0],
            [-7, -6, 6, -3, 7, 7, -7],
            [3, 0, 9, -5, 2, -7, -8],
            [1, -9, -9, 4, 3, 1, -3],
            [0, -6, 3, 2, -4, -3, 4],
            [-8, 6, 0, 7, 3, 0, -8],
        ],
        dtype=torch.int8,
    )
    y00 = torch.nn.functional.cosine_embedding_loss(
        x00, c01, x02, reduction="sum", margin=-0.15885683833831
    )
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(-9, 8, (7, 7)), dtype=torch.int8)
    x02 = torch.tensor(rng.integers(-1, 2, (7,)), dtype=torch.int8)
    return program, [x00, x02]
