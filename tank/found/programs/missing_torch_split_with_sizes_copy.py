import numpy as np
import torch


def program(x00):
    [y00, y01, y02] = torch.split_with_sizes_copy(x00, (1, 3, 1), -2)
    return y00, y01, y02


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.83, 8.98, (3, 5, 5, 5)), dtype=torch.float32)
    return program, [x00]
