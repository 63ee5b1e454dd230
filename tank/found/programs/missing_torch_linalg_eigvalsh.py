import numpy as np
import torch


def program(x00):
    y00 = torch.linalg.eigvalsh(x00, UPLO="U")
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-0.48, 1.09, (4, 1, 1)), dtype=torch.float32)
    return program, [x00]
