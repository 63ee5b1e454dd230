import numpy as np
import torch


def program(x00):
    y00 = torch.log10(x00)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(0.672, 7.72, (33,)), dtype=torch.bfloat16)
    return program, [x00]
