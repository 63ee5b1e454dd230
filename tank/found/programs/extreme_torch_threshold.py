import numpy as np
import torch


def program(x00):
    y00 = torch.nn.functional.threshold(x00, -8.076149940490723, -7.770940780639648)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.98, 8.95, (4, 33, 5, 5)), dtype=torch.float32)
    return program, [x00]
