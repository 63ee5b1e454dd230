import numpy as np
import torch


def program(x00, x01, x02):
    [y00, y01] = torch.gradient(x00, dim=(0, -1), spacing=[x01, x02], edge_order=1)
    return y00, y01


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.68, 8.12, (16, 5, 16)), dtype=torch.float32)
    x01 = torch.tensor(rng.uniform(1.2, 3.16, (16,)), dtype=torch.float32)
    x02 = torch.tensor(rng.uniform(2.21, 5.19, (16,)), dtype=torch.float32)
    return program, [x00, x01, x02]
