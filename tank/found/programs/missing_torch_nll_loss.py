import numpy as np
import torch


def program(x00, x02):
    c01 = torch.tensor(1, dtype=torch.int64)
    y00 = torch.nn.functional.nll_loss(x00, c01, weight=x02, reduction="sum")
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-6.73, 3.51, (16,)), dtype=torch.float32)
    x02 = torch.tensor(rng.uniform(1.81, 7.05, (16,)), dtype=torch.float32)
    return program, [x00, x02]
