import numpy as np
import torch


def program(x00):
    [y00, y01] = torch.nn.functional.adaptive_max_pool2d(x00, (3, None), True)
    return y00, y01


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.65, 8.63, (2, 2, 9)), dtype=torch.float32)
    return program, [x00]
