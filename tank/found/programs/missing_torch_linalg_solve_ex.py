import numpy as np
import torch


def program(x00, x01):
    [y00, y01] = torch.linalg.solve_ex(x00, x01)
    return y00, y01


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-1.09, 0.937, (8, 9, 9)), dtype=torch.float32)
    x01 = torch.tensor(rng.uniform(-2.65, 4.24, (9,)), dtype=torch.float32)
    return program, [x00, x01]
