import numpy as np
import torch


def program(x00):
    y00 = x00.logsumexp((-2,), False)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-5.8, 7.49, (5, 5)), dtype=torch.float32)
    return program, [x00]
