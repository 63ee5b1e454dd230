import numpy as np
import torch


def program(y10, x21, x22):
    y20 = torch.nn.functional.scaled_dot_product_attention(
        y10, x21, x22, is_causal=False, dropout_p=0.0
    )
    return y20


def model():
    rng = np.random.default_rng(0)
    y10 = torch.tensor(rng.uniform(-8.48, 7.85, (5, 1, 9, 1, 2)), dtype=torch.float32)
    x21 = torch.tensor(rng.uniform(-8.04, 7.93, (1, 1, 2, 2)), dtype=torch.float32)
    x22 = torch.tensor(rng.uniform(-8.69, -0.134, (1, 1, 2, 2)), dtype=torch.float32)
    return program, [y10, x21, x22]
