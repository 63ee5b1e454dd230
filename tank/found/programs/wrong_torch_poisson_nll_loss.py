import numpy as np
import torch


def program(x00, x01):
    y00 = torch.nn.functional.poisson_nll_loss(
        x00, x01, log_input=True, full=False, eps=0.0005833862056346368, reduction="sum"
    )
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.integers(-6, 7, (13,)), dtype=torch.int64)
    x01 = torch.tensor(rng.integers(2, 8, (13,)), dtype=torch.int64)
    return program, [x00, x01]
