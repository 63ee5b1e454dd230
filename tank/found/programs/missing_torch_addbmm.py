import numpy as np
import torch


def program(x00, x01, x02):
    y00 = torch.addbmm(x00, x01, x02, beta=1, alpha=1)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(-1, 0, ()), dtype=torch.int32)
    x01 = torch.tensor(rng.integers(-9, 10, (5, 5, 5)), dtype=torch.int32)
    x02 = torch.tensor(rng.integers(-9, 10, (5, 5, 10)), dtype=torch.int32)
    return program, [x00, x01, x02]
