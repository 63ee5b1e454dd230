import numpy as np
import torch


def program(x00):
    c01 = torch.tensor([6, 0, 4], dtype=torch.int32)
    y00 = torch.bucketize(x00, c01, out_int32=True, right=False)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(-9, 9, (3, 3, 3)), dtype=torch.int32)
    return program, [x00]
