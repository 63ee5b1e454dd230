import numpy as np
import torch


def program(x00, x01, x02):
    y00 = torch.vstack((x00, x01, x02))
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-7.49, 7.16, (3, 8)), dtype=torch.float32)
    x01 = torch.tensor(rng.uniform(-7.84, 8.42, (3, 8)), dtype=torch.float32)
    x02 = torch.tensor(rng.uniform(-7, 8.51, (3, 8)), dtype=torch.float32)
    return program, [x00, x01, x02]
