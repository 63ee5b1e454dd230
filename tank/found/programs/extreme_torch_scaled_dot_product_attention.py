import numpy as np
import torch


def program(x00, x01, x02):
    y00 = torch.nn.functional.scaled_dot_product_attention(
        x00, x01, x02, is_causal=True, dropout_p=0.0
    )
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.85, 8.84, (4, 3, 8)), dtype=torch.float32)
    x01 = torch.tensor(rng.uniform(-8.74, 8.81, (4, 6, 8)), dtype=torch.float32)
    x02 = torch.tensor(rng.uniform(-8.8, 8.85, (4, 6, 8)), dtype=torch.float32)
    return program, [x00, x01, x02]
