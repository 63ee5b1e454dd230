import numpy as np
import torch


def program(x00):
    y00 = torch.view_copy(x00, (1,))
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(0.81, 1.62, (1,)), dtype=torch.float32)
    return program, [x00]
