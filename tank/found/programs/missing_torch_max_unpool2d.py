import numpy as np
import torch


def program(x00, x01):
    y00 = torch.nn.functional.max_unpool2d(
        x00, x01, kernel_size=3, stride=None, padding=1, output_size=(2, 2, 6, 6)
    )
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-5.03, 7.96, (2, 2, 3, 3)), dtype=torch.float16)
    x01 = torch.tensor(
        [
            [
                [[7.0, 8.0, 11.0], [18.0, 22.0, 17.0], [30.0, 32.0, 35.0]],
                [[1.0, 9.0, 5.0], [18.0, 20.0, 23.0], [31.0, 32.0, 35.0]],
            ],
            [
                [[7.0, 10.0, 5.0], [19.0, 20.0, 17.0], [30.0, 34.0, 35.0]],
                [[6.0, 9.0, 5.0], [24.0, 28.0, 29.0], [31.0, 33.0, 35.0]],
            ],
        ],
        dtype=torch.int64,
    )
    return program, [x00, x01]
