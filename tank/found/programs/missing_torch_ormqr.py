import numpy as np
import torch


def program(x00, x01, x02):
    y00 = torch.ormqr(x00, x01, x02, left=True, transpose=False)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-0.766, 0.988, (3, 3, 33)), dtype=torch.float32)
    x01 = torch.tensor(rng.uniform(0.09, 1.33, (3, 3)), dtype=torch.float32)
    x02 = torch.tensor(rng.uniform(-0.938, 0.864, (3, 3, 33)), dtype=torch.float32)
    return program, [x00, x01, x02]
