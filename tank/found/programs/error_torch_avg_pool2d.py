import numpy as np
import torch


def program(y20):
    y30 = torch.nn.functional.avg_pool2d(y20, (2, 2), (), (0,), False, True, -2)
    return y30


def model():
    rng = np.random.default_rng(0)
    y20 = torch.tensor(rng.uniform(1.03e-07, 1, (33, 8, 2, 2)), dtype=torch.float32)
    return program, [y20]
