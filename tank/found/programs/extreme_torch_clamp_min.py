import numpy as np
import torch


def program(x00, x01):
    y00 = x00.clamp_min(x01)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.98, 8.9, (13, 33, 13)), dtype=torch.float32)
    x01 = torch.tensor(rng.uniform(-8.86, 8.95, (33, 13)), dtype=torch.float32)
    return program, [x00, x01]
