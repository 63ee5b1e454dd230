import numpy as np
import torch


def program(x00):
    y00 = torch.nn.functional.silu(x00)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(0.222, 0.445, (4,)), dtype=torch.complex64)
    return program, [x00]
