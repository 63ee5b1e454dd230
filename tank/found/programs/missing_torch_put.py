import numpy as np
import torch


def program(x00, x02):
    c01 = torch.tensor(0, dtype=torch.int64)
    y00 = torch.put(x00, c01, x02, False)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-6.95, -3.48, (3, 7)), dtype=torch.float32)
    x02 = torch.tensor(rng.uniform(1.39, 2.78, ()), dtype=torch.float32)
    return program, [x00, x02]
