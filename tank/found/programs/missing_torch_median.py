import numpy as np
import torch


def program(x00):
    [y00, y01] = x00.median(dim=0, keepdim=True)
    return y00, y01


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-0.04, -0.02, ()), dtype=torch.float32)
    return program, [x00]
