import numpy as np
import torch


def program(y00, x11, x12):
    y10 = torch.hstack((y00, x11, x12))
    return y10


def model():
    rng = np.random.default_rng(0)
    y00 = torch.tensor(rng.uniform(152, 304, ()), dtype=torch.float32)
    x11 = torch.tensor(rng.uniform(2.51, 5.01, ()), dtype=torch.float32)
    x12 = torch.tensor(rng.uniform(-4.93, -2.47, ()), dtype=torch.float32)
    return program, [y00, x11, x12]
