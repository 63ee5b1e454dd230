import numpy as np
import torch


def program(y00, x11):
    c12 = torch.tensor(0.854, dtype=torch.float32)
    y10 = torch.nn.functional.linear(y00, x11, c12)
    return y10


def model():
    rng = np.random.default_rng(0)
    y00 = torch.tensor(rng.uniform(-6.57, -3.29, (1, 1)), dtype=torch.float32)
    x11 = torch.tensor(rng.uniform(-1.88, 0.198, (4, 1)), dtype=torch.float32)
    return program, [y00, x11]
