import numpy as np
import torch


def program(x00):
    [y00, y01, y02, y03, y04] = torch.chunk(x00, 5, -1)
    return y00, y01, y02, y03, y04


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.9, 9, (9, 9, 9)), dtype=torch.float32)
    return program, [x00]
