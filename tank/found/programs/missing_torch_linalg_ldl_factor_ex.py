import numpy as np
import torch


def program(x00):
    [y00, y01, y02] = torch.linalg.ldl_factor_ex(x00, hermitian=False)
    return y00, y01, y02


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-5.5, 6.47, (9, 9)), dtype=torch.float32)
    return program, [x00]
