import numpy as np
import torch


def program(x00):
    y00 = torch.masked.mean(x00, mask=None, dim=-1, keepdim=False)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-0.17, 1.7, (3,)), dtype=torch.float32)
    return program, [x00]
