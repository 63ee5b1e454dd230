import numpy as np
import torch


def program(x00):
    [y00, y01] = torch.kthvalue(x00, 1, 0, True)
    return y00, y01


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-6.35, -3.18, (1,)), dtype=torch.float32)
    return program, [x00]
