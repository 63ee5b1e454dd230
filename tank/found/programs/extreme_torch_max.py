import numpy as np
import torch


def program(x00):
    [y00, y01] = x00.max(1, True)
    return y00, y01


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.22, 8.89, (5, 5, 5)), dtype=torch.float32)
    return program, [x00]
