import numpy as np
import torch


def program(x00):
    c01 = torch.tensor([0, 0], dtype=torch.int64)
    y00 = torch.nn.functional.cross_entropy(x00, c01, reduction="sum")
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-1.32, 7.95, (2, 33)), dtype=torch.float32)
    return program, [x00]
