import numpy as np
import torch


def program(x00, x01):
    c02 = torch.tensor(
        [5.59375, 1.32031, 1.42188, 0.796875, 2.98438, 4.4375, 5.25, 6.75, -0.457031],
        dtype=torch.bfloat16,
    )
    y00 = torch.nn.functional.multilabel_soft_margin_loss(x00, x01, weight=c02)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-7.34, -1.77, (9,)), dtype=torch.bfloat16)
    x01 = torch.tensor(rng.uniform(-4.69, -2.34, (1,)), dtype=torch.bfloat16)
    return program, [x00, x01]
