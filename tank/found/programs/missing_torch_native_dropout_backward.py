import numpy as np
import torch


def program(x00):
    c01 = torch.tensor([1], dtype=torch.bool)
    y00 = torch.ops.aten.native_dropout_backward(x00, c01, 1.0)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(2.03, 4.07, (1,)), dtype=torch.float32)
    return program, [x00]
