import numpy as np
import torch


def program(x00):
    [y00, y01] = torch.cummin(x00, 0)
    return y00, y01


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-4.55, -2.27, (6,)), dtype=torch.float32)
    return program, [x00]
