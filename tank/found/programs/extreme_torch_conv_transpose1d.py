import numpy as np
import torch


def program(x00, x01):
    c02 = torch.tensor([0.071], dtype=torch.float32)
    y00 = torch.nn.functional.conv_transpose1d(
        x00, x01, c02, stride=2, padding=1, output_padding=1, groups=1, dilation=(2,)
    )
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-7.01, -1.75, (6, 1, 33)), dtype=torch.float32)
    x01 = torch.tensor(rng.uniform(-6.96, -2.16, (1, 1, 4)), dtype=torch.float32)
    return program, [x00, x01]
