import numpy as np
import torch


def program(y00, x11):
    y10 = torch.nn.functional.pairwise_distance(y00, x11, keepdim=True)
    return y10


def model():
    rng = np.random.default_rng(0)
    y00 = torch.tensor(rng.uniform(-0.0732, 2.89, (5, 1, 1)), dtype=torch.float32)
    x11 = torch.tensor(rng.uniform(-3.43, -1.71, (1, 1, 1)), dtype=torch.float32)
    return program, [y00, x11]
