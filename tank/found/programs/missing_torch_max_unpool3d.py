import numpy as np
import torch


def program(x00, x01):
    y00 = torch.nn.functional.max_unpool3d(
        x00, x01, kernel_size=3, stride=None, padding=0, output_size=(1, 2, 6, 6, 5)
    )
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(4.36, 8.72, (1, 2, 2, 2, 1)), dtype=torch.float32)
    x01 = torch.tensor(
        [[[[[40.0], [46.0]], [[90.0], [136.0]]], [[[1.0], [77.0]], [[122.0], [105.0]]]]],
        dtype=torch.int64,
    )
    return program, [x00, x01]
