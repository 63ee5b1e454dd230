import numpy as np
import torch


def program(x00, x01):
    c02 = torch.tensor([-5.834], dtype=torch.float32)
    y00 = torch.nn.functional.conv_transpose2d(
        x00, x01, c02, stride=2, padding=1, output_padding=1, groups=1, dilation=(2, 3)
    )
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-7, 8.69, (1, 1, 5, 5)), dtype=torch.float32)
    x01 = torch.tensor(rng.uniform(-8.35, 8.83, (1, 1, 5, 3)), dtype=torch.float32)
    return program, [x00, x01]
