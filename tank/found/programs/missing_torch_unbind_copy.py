import numpy as np
import torch


def program(x00):
    [y00, y01, y02, y03, y04, y05] = torch.unbind_copy(x00, 0)
    return y00, y01, y02, y03, y04, y05


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-6.06, 4.09, (6,)), dtype=torch.bfloat16)
    return program, [x00]
