import numpy as np
import torch


def program(x00, x01, x02):
    y00 = torch.scatter(x00, -1, x01, x02, reduce="add")
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.87, 8.99, (10, 9)), dtype=torch.float32)
    x01 = torch.tensor(
        [
            [1.0, 0.0, 4.0, 2.0, 3.0],
            [3.0, 0.0, 4.0, 2.0, 1.0],
            [0.0, 4.0, 3.0, 1.0, 2.0],
            [2.0, 3.0, 1.0, 0.0, 4.0],
            [2.0, 3.0, 4.0, 0.0, 1.0],
        ],
        dtype=torch.int64,
    )
    x02 = torch.tensor(rng.uniform(-8.02, 8.44, (9, 9)), dtype=torch.float32)
    return program, [x00, x01, x02]
