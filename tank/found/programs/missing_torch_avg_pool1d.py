import numpy as np
import torch


def program(y10):
    y20 = torch.nn.functional.avg_pool1d(
        y10, (6,), stride=(3,), padding=(2,), ceil_mode=True, count_include_pad=True
    )
    return y20


def model():
    rng = np.random.default_rng(0)
    y10 = torch.tensor(rng.uniform(-200, 144, (16, 8)), dtype=torch.float32)
    return program, [y10]
