import numpy as np
import torch


def program(x00):
    y00 = torch.ops.aten._upsample_bilinear2d_aa(
        x00, output_size=(3, 3), align_corners=False, scales_h=1.7, scales_w=0.9
    )
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = torch.tensor(rng.uniform(-8.94, 8.73, (2, 7, 10, 2)), dtype=torch.float32)
    return program, [x00]
