import numpy as np
import torch


def program(x00):
    c01 = torch.tensor(
        [
            5,
            2,
            3,
            1,
            3,
            5,
            9,
            1,
            5,
            9,
            8,
            6,
            6,
            1,
            6,
            8,
            2,
            1,
            4,
            5,
            4,
            3,
            6,
            7,
            4,
            3,
            9,
            4,
            4,
            5,
            1,
            5,
            3,
        ],
        dtype=torch.int8,
    )
    y00 = torch.isin(x00, c01)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(-9, 7, (17,)), dtype=torch.int8)
    return program, [x00]
