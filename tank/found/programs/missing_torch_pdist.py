import numpy as np
import torch


def program(x00):
    y00 = torch.nn.functional.pdist(x00, p=2.0)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.28, 4.15, (5, 5)), dtype=torch.float32)
    return program, [x00]
