import numpy as np
import torch


def program(y20):
    y30 = torch.nn.functional.max_pool1d(
        y20,
        kernel_size=(3,),
        stride=2,
        ceil_mode=True,
        padding=(1,),
        dilation=(1,),
        return_indices=False,
    )
    return y30


def model():
    rng = np.random.default_rng(0)
    y20 = torch.tensor(rng.uniform(0.124, 3.03, (4, 3)), dtype=torch.float32)
    return program, [y20]
