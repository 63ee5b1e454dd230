import numpy as np
import torch


def program(x00):
    c01 = torch.tensor([[2, 3, 2], [0, 2, 2], [0, 0, 1]], dtype=torch.int64)
    c02 = torch.tensor(
        [[2.144, 4.026, 5.842], [4.975, 6.231, -4.922], [-2.159, 2.343, -3.302]],
        dtype=torch.float64,
    )
    y00 = torch.nn.functional.embedding_bag(
        x00, c01, padding_idx=2, mode="sum", per_sample_weights=c02
    )
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.31, 7.18, (5, 5)), dtype=torch.float64)
    return program, [x00]
