import numpy as np
import torch


def program(x00):
    y00 = torch.nn.functional.normalize(x00, p=1.0, dim=2)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-0.955, 0.905, (2, 16, 16, 13)), dtype=torch.float32)
    return program, [x00]
