import numpy as np
import torch


def program(y00, x11):
    y10 = torch.polar(y00, x11)
    return y10


def model():
    rng = np.random.default_rng(0)
    y00 = torch.tensor(rng.uniform(-3.55, -1.77, (3,)), dtype=torch.float32)
    x11 = torch.tensor(rng.uniform(-8.52, 8.12, (10, 3)), dtype=torch.float32)
    return program, [y00, x11]
