import numpy as np
import torch


def program(x00):
    [y00, y01] = torch.histogram(x00, 3, weight=None, density=False)
    return y00, y01


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(2.48, 4.96, (1, 1, 1)), dtype=torch.float32)
    return program, [x00]
