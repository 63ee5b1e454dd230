import numpy as np
import torch


def program(x00):
    c01 = torch.tensor(
        [
            [3.93555, 4.11328, 4.41406, 7.28516],
            [4.59766, 6.99219, 5.48047, 5.69141],
            [5.0625, 6.25391, 6.44922, 4.74219],
            [4.49219, 3.74023, 5.74609, 6.31641],
        ],
        dtype=torch.float16,
    )
    y00 = torch.resize_as_(x00, c01)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-2.45, -1.23, (4, 4)), dtype=torch.float16)
    return program, [x00]
