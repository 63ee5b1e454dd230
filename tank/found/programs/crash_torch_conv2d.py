import numpy as np
import torch


def program(x00, x01):
    c02 = torch.tensor([-3.107], dtype=torch.float32)
    y00 = torch.nn.functional.conv2d(x00, x01, c02, stride=1, padding="same", dilation=3)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.2, 8.85, (1, 5, 5)), dtype=torch.float32)
    x01 = torch.tensor(rng.uniform(-4.28, 7.76, (1, 1, 2, 1)), dtype=torch.float32)
    return program, [x00, x01]
