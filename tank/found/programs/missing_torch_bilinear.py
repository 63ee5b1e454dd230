import numpy as np
import torch


def program(y00, x11, x12, x13):
    y10 = torch.nn.functional.bilinear(y00, x11, x12, x13)
    return y10


def model():
    rng = np.random.default_rng(0)
    y00 = torch.tensor(rng.uniform(11.6, 39, (5, 1, 5)), dtype=torch.float32)
    x11 = torch.tensor(rng.uniform(-1.82, 1.61, (5, 1, 5)), dtype=torch.float32)
    x12 = torch.tensor(rng.uniform(-1.97, 1.98, (5, 5, 5)), dtype=torch.float32)
    x13 = torch.tensor(rng.uniform(-1.75, 1.61, (5, 1, 5)), dtype=torch.float32)
    return program, [y00, x11, x12, x13]
