import numpy as np
import torch


def program(x00, x11):
    y00 = torch.view_as_real(x00)
    y10 = y00.div(x11, rounding_mode="floor")
    return y10


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(1.44, 2.89, ()), dtype=torch.complex64)
    x11 = torch.tensor(rng.uniform(-7.77, 8.39, (9, 2)), dtype=torch.float32)
    return program, [x00, x11]
