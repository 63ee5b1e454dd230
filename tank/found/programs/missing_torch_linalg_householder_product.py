import numpy as np
import torch


def program(x00, x01):
    y00 = torch.linalg.householder_product(x00, x01)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-1.78, 1.93, (7, 3)), dtype=torch.float32)
    x01 = torch.tensor(rng.uniform(-1.12, -0.057, (3,)), dtype=torch.float32)
    return program, [x00, x01]
