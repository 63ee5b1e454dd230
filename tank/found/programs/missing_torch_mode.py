import numpy as np
import torch


def program(x00):
    [y00, y01] = torch.mode(x00)
    return y00, y01


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-7.64, 8.6, (2,)), dtype=torch.float32)
    return program, [x00]
