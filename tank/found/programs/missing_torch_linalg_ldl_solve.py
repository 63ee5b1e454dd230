import numpy as np
import torch


def program(x00, x02):
    c01 = torch.tensor([[1, 2, 3, 4, 5], [1, 2, 3, 4, 5]], dtype=torch.int32)
    y00 = torch.linalg.ldl_solve(x00, c01, x02, hermitian=False)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-0.996, 9.19, (2, 5, 5)), dtype=torch.float32)
    x02 = torch.tensor(rng.uniform(-7.76, 8.78, (2, 5, 5)), dtype=torch.float32)
    return program, [x00, x02]
