import numpy as np
import torch


def program(x00, x01):
    y00 = torch.nn.functional.max_unpool1d(
        x00, x01, kernel_size=3, stride=2, padding=(1,), output_size=(1, 2, 6)
    )
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-2.76, 2.95, (1, 2, 3)), dtype=torch.float32)
    x01 = torch.tensor([[[1.0, 1.0, 4.0], [0.0, 3.0, 3.0]]], dtype=torch.int64)
    return program, [x00, x01]
