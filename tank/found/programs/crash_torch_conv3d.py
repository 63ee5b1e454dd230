import numpy as np
import torch


def program(x00, x01):
    y00 = torch.nn.functional.conv3d(x00, x01, None, padding="same")
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.98, 9, (9, 10, 9, 17)), dtype=torch.float32)
    x01 = torch.tensor(rng.uniform(-3.43, 8.93, (9, 9, 9, 3, 4)), dtype=torch.float32)
    return program, [x00, x01]
