import numpy as np
import torch


def program(x00):
    y00 = torch.special.airy_ai(x00)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.2, 6.86, (20,)), dtype=torch.float32)
    return program, [x00]
