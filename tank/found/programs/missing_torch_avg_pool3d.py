import numpy as np
import torch


def program(y00):
    y10 = torch.nn.functional.avg_pool3d(
        y00,
        (2, 3, 4),
        stride=(1, 2, 2),
        padding=(0, 1, 2),
        ceil_mode=True,
        count_include_pad=True,
        divisor_override=2,
    )
    return y10


def model():
    rng = np.random.default_rng(0)
    y00 = torch.tensor(rng.uniform(-1.69, 1.65, (4, 3, 17, 8)), dtype=torch.float32)
    return program, [y00]
