import numpy as np
import torch


def program(x00, x01):
    [y00, y01] = torch.histogramdd(x00, (1, 1, 1, 1, 1), weight=x01, density=False)
    return y00, y01


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-7.85, 7.46, (5, 1, 5)), dtype=torch.float64)
    x01 = torch.tensor(rng.uniform(-7.43, -2.09, (5, 1)), dtype=torch.float64)
    return program, [x00, x01]
