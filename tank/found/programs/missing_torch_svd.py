import numpy as np
import torch


def program(x00):
    [y00, y01, y02] = x00.svd(some=True)
    return y00, y01, y02


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-0.837, 0.976, (2, 3, 7)), dtype=torch.float32)
    return program, [x00]
