import numpy as np
import torch


def program(x00, x01, x02):
    y00 = torch.nn.functional.instance_norm(
        x00, running_mean=x01, running_var=x02, weight=None, bias=None
    )
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.78, 8.61, (9, 6, 9, 4)), dtype=torch.float32)
    x01 = torch.tensor(rng.uniform(1.78, 8.42, (6,)), dtype=torch.float32)
    x02 = torch.tensor(rng.uniform(3.11, 6.21, (6,)), dtype=torch.float32)
    return program, [x00, x01, x02]
