import numpy as np
import torch


def program(x00):
    y00 = torch.nn.functional.hardtanh(x00, min_val=-0.5, max_val=0.5)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.54, 7.25, (16, 16)), dtype=torch.float32)
    return program, [x00]
