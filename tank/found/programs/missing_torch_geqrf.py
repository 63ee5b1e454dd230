import numpy as np
import torch


def program(x00):
    [y00, y01] = torch.geqrf(x00)
    return y00, y01


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-0.861, 0.977, (2, 9, 7)), dtype=torch.float32)
    return program, [x00]
