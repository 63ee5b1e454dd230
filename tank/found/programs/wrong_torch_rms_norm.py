import numpy as np
import torch


def program(x00, x01):
    y00 = torch.nn.functional.rms_norm(x00, (2,), x01)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(61.7, 123, (1, 2)), dtype=torch.float32)
    x01 = torch.tensor(rng.uniform(96.6, 193, (2,)), dtype=torch.float32)
    return program, [x00, x01]
