import numpy as np
import torch


def program(x00, x02):
    c01 = torch.tensor([1, 1, 3, 0, 2, 1], dtype=torch.int64)
    y00 = torch.nn.functional.embedding_bag(
        x00,
        c01,
        sparse=True,
        scale_grad_by_freq=True,
        padding_idx=0,
        max_norm=1.0,
        offsets=x02,
        mode="mean",
        per_sample_weights=None,
    )
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-15, 15.4, (5, 5)), dtype=torch.float64)
    x02 = torch.tensor([0.0, 3.0], dtype=torch.int64)
    return program, [x00, x02]
