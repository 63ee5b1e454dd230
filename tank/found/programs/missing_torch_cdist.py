import numpy as np
import torch


def program(x00, x01):
    y00 = torch.cdist(x00, x01, 1.5, "use_mm_for_euclid_dist")
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.59, 7.53, (9, 5)), dtype=torch.float32)
    x01 = torch.tensor(rng.uniform(-8.36, 8.28, (9, 5)), dtype=torch.float32)
    return program, [x00, x01]
