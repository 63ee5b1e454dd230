import numpy as np
import torch


def program(x00):
    [y00, y01] = x00.min(0, True)
    return y00, y01


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(0.426, 0.853, ()), dtype=torch.float32)
    return program, [x00]
