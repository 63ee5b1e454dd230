import numpy as np
import torch


def program(x00, x01):
    y00 = x00.dist(x01, 4)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-0.335, -0.168, (1, 1, 1)), dtype=torch.float32)
    x01 = torch.tensor(rng.uniform(-6.35, -3.18, ()), dtype=torch.float32)
    return program, [x00, x01]
