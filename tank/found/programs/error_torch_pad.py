import numpy as np
import torch


def program(y20):
    y30 = torch.nn.functional.pad(y20, (-1, 1, -2, 1), "replicate")
    return y30


def model():
    rng = np.random.default_rng(0)
    y20 = torch.tensor(rng.uniform(-0.0905, 6.73, (2, 8, 8)), dtype=torch.float32)
    return program, [y20]
