import numpy as np
import torch


def program(x00):
    [y00, y01] = x00.cummax(0)
    return y00, y01


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-6.47, 7.53, (1, 5, 5)), dtype=torch.bfloat16)
    return program, [x00]
