import numpy as np
import torch


def program(x00):
    [y00, y01] = torch.linalg.inv_ex(x00)
    return y00, y01


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-0.952, 1.01, (1, 1, 7, 7)), dtype=torch.float32)
    return program, [x00]
