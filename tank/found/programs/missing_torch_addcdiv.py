import numpy as np
import torch


def program(x00, x01, x02):
    y00 = x00.addcdiv(x01, x02, value=3.14)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(2.03, 4.06, ()), dtype=torch.complex64)
    x01 = torch.tensor(rng.uniform(-1.91, -0.953, ()), dtype=torch.complex64)
    x02 = torch.tensor(rng.uniform(-0.549, -0.275, ()), dtype=torch.complex64)
    return program, [x00, x01, x02]
