import numpy as np
import torch


def program(x00):
    y00 = x00.roll(10)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-0.719, -0.359, ()), dtype=torch.float32)
    return program, [x00]
