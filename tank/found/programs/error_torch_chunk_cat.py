import numpy as np
import torch


def program(y00, x11, x12):
    y10 = torch._chunk_cat([y00, x11, x12], 0, 2)
    return y10


def model():
    rng = np.random.default_rng(0)
    y00 = torch.tensor(rng.uniform(-4.36, 5.98, (8,)), dtype=torch.float32)
    x11 = torch.tensor(rng.uniform(-7.95, 8.69, (8, 4, 2, 2)), dtype=torch.float32)
    x12 = torch.tensor(rng.uniform(-8.81, 7.88, (2, 8, 3, 3)), dtype=torch.float32)
    return program, [y00, x11, x12]
