import numpy as np
import torch


def program(x00):
    c01 = torch.tensor([[[-1.41], [5.243], [7.326], [2.673]]], dtype=torch.float32)
    y00 = torch.nn.functional.conv1d(x00, c01, None, stride=(2,), padding="valid")
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.04, 6.91, (4, 5)), dtype=torch.float32)
    return program, [x00]
