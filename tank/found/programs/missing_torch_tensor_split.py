import numpy as np
import torch


def program(x00):
    c01 = torch.tensor([1, 2, 3], dtype=torch.int64)
    [y00, y01, y02, y03] = x00.tensor_split(c01)
    return y00, y01, y02, y03


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.95, 8.91, (9, 9, 9)), dtype=torch.float16)
    return program, [x00]
