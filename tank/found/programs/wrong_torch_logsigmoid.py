import numpy as np
import torch


def program(x00):
    y00 = torch.nn.functional.logsigmoid(x00)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-7.11, 6.31, (20,)), dtype=torch.float32)
    return program, [x00]
