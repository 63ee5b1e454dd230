import numpy as np
import torch


def program(x00):
    [y00, y01] = torch.linalg.cholesky_ex(x00, upper=True)
    return y00, y01


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-1.09, 12.4, (1, 1, 33, 33)), dtype=torch.float32)
    return program, [x00]
