import numpy as np
import torch


def program(x00, x01, x02, x03):
    y00 = torch.nn.functional.linear_cross_entropy(x00, x01, x02, weight=x03, reduction="sum")
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-1.86, 1.88, (6, 33)), dtype=torch.float32)
    x01 = torch.tensor(rng.uniform(-1.72, 1.84, (2, 33, 33)), dtype=torch.float32)
    x02 = torch.tensor(rng.uniform(0.099, 0.991, (6, 2, 33)), dtype=torch.float32)
    x03 = torch.tensor(rng.uniform(0.669, 1.34, (2,)), dtype=torch.float32)
    return program, [x00, x01, x02, x03]
