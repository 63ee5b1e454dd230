import numpy as np
import torch


def program(y00):
    c11 = torch.tensor(0.375, dtype=torch.float32)
    y10 = torch.nn.functional.kl_div(y00, c11, reduction="none", log_target=False)
    return y10


def model():
    rng = np.random.default_rng(0)
    y00 = torch.tensor(rng.uniform(-8.33, 7.42, (8, 8)), dtype=torch.float32)
    return program, [y00]
