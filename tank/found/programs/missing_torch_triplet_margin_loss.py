import numpy as np
import torch


def program(x00, x01, x02):
    y00 = torch.nn.functional.triplet_margin_loss(x00, x01, x02, reduction="none")
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.44, 8.43, (9, 4)), dtype=torch.float32)
    x01 = torch.tensor(rng.uniform(-8.54, 8.95, (9, 4)), dtype=torch.float32)
    x02 = torch.tensor(rng.uniform(-7.79, 7.66, (9, 4)), dtype=torch.float32)
    return program, [x00, x01, x02]
