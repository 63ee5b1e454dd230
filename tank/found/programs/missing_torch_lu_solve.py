import numpy as np
import torch


def program(x00, x02):
    c01 = torch.tensor([[-0.782]], dtype=torch.float32)
    y00 = torch.lu_solve(x00, c01, x02)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-7.26, -3.26, (1, 1, 4)), dtype=torch.float32)
    x02 = torch.tensor([1.0], dtype=torch.int32)
    return program, [x00, x02]
