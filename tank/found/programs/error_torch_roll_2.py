import numpy as np
import torch


def program(y10):
    y20 = y10.roll(-1, 0)
    return y20


def model():
    rng = np.random.default_rng(0)
    y10 = torch.tensor(rng.uniform(-7.68, 2.33, (1, 10, 5)), dtype=torch.float32)
    return program, [y10]
