import numpy as np
import torch


def program(x00):
    [y00, y01] = torch.std_mean(x00, dim=0, unbiased=False, keepdim=False)
    return y00, y01


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-0.688, 7.45, (8,)), dtype=torch.float32)
    return program, [x00]
