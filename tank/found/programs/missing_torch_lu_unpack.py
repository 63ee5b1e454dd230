import numpy as np
import torch


def program(x00, x01):
    [y00, y01, y02] = torch.lu_unpack(x00, x01)
    return y00, y01, y02


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-13.8, 14.5, (6, 4, 8)), dtype=torch.float32)
    x01 = torch.tensor([4.0, 2.0, 4.0, 4.0], dtype=torch.int32)
    return program, [x00, x01]
