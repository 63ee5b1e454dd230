import numpy as np
import torch


def program(x00, x01):
    c02 = torch.tensor([2.477], dtype=torch.float32)
    y00 = torch.nn.functional.conv_transpose3d(
        x00, x01, c02, stride=2, padding=1, output_padding=1, groups=1, dilation=(2, 3, 2)
    )
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.87, 8.82, (1, 1, 2, 33, 2)), dtype=torch.float32)
    x01 = torch.tensor(rng.uniform(-2.22, 6.74, (1, 1, 2, 5, 1)), dtype=torch.float32)
    return program, [x00, x01]
