import numpy as np
import torch


def program(x00):
    c01 = torch.tensor([[[1, 5], [2, 4]]], dtype=torch.int64)
    y00 = torch.nn.functional.max_unpool1d(
        x00, c01, kernel_size=(3,), stride=None, padding=0, output_size=(1, 2, 6)
    )
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-5.38, 6.4, (1, 2, 2)), dtype=torch.float32)
    return program, [x00]
