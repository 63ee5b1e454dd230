import numpy as np
import torch


def program(x00):
    y00 = torch.linalg.norm(x00, None, keepdim=True)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-6.52, 7.06, (5,)), dtype=torch.float16)
    return program, [x00]
