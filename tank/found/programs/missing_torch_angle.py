import numpy as np
import torch


def program(x00):
    y00 = torch.angle(x00)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.94, 8.94, (20, 8)), dtype=torch.bfloat16)
    return program, [x00]
