import numpy as np
import torch


def program(x00):
    y00 = torch.nn.functional.pad(x00, (1, 1, 1, 1, 1, 1), "reflect")
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.76, 8.97, (1, 5, 5, 5, 5)), dtype=torch.float32)
    return program, [x00]
