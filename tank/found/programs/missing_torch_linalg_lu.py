import numpy as np
import torch


def program(x00):
    [y00, y01, y02] = torch.linalg.lu(x00, pivot=True)
    return y00, y01, y02


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.95, 8.55, (13, 9)), dtype=torch.float32)
    return program, [x00]
