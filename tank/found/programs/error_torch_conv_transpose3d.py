import numpy as np
import torch


def program(x00, x01, x02):
    y00 = torch.nn.functional.conv_transpose3d(
        x00, x01, x02, stride=(2, 2, 2), padding=2, output_padding=(1, 1, 1), groups=1
    )
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.83, 8.85, (3, 4, 4, 4)), dtype=torch.float32)
    x01 = torch.tensor(rng.uniform(-8.86, 8.85, (3, 3, 3, 3, 3)), dtype=torch.float32)
    x02 = torch.tensor(rng.uniform(-0.24, 1.35, (3,)), dtype=torch.float32)
    return program, [x00, x01, x02]
