import numpy as np
import torch


def program(x00):
    y00 = x00.nanmean(dim=(0, 1), keepdim=False)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(0.028, 1.96, (7, 13)), dtype=torch.float32)
    return program, [x00]
