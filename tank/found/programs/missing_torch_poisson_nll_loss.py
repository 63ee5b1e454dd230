import numpy as np
import torch


def program(x00, x01):
    y00 = torch.nn.functional.poisson_nll_loss(
        x00, x01, log_input=False, full=True, eps=0.00047701500645495155, reduction="mean"
    )
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(0.059, 8.87, (5, 5, 33)), dtype=torch.float32)
    x01 = torch.tensor(rng.uniform(0.822, 1.64, ()), dtype=torch.float32)
    return program, [x00, x01]
