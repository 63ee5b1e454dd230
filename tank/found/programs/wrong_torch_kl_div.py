import numpy as np
import torch


def program(x00, x01):
    y00 = torch.nn.functional.kl_div(x00, x01, reduction="mean", log_target=False)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-1.28, -0.352, (4,)), dtype=torch.float32)
    x01 = torch.tensor(rng.uniform(0.252, 0.568, (4,)), dtype=torch.float32)
    return program, [x00, x01]
