import numpy as np
import torch


def program(x00):
    [y00, y01, y02] = torch.lu(x00, True, True)
    return y00, y01, y02


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-0.837, 0.641, (8, 16)), dtype=torch.float32)
    return program, [x00]
