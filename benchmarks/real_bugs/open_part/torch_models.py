"""torch models, as exported programs."""

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram
from torch.nn import functional

from benchmarks.real_bugs.builders import torch_program


def gradient_angle() -> ExportedProgram:
    def forward(image: Tensor) -> Tensor:
        return torch.atan2(image[1:, 1:] - image[:-1, 1:], image[1:, 1:] - image[1:, :-1])

    return torch_program(forward, torch.rand(16, 16), free=())


def causal_attention() -> ExportedProgram:
    def forward(x: Tensor, attention_mask: Tensor) -> Tensor:
        allowed = torch.ones(8, 8).tril() * attention_mask[:, None, None, :] > 0
        return functional.scaled_dot_product_attention(x, x, x, attn_mask=allowed)

    mask = torch.ones(2, 8, dtype=torch.long)
    return torch_program(forward, torch.randn(2, 2, 8, 8), mask, free=())


def running_log_sum() -> ExportedProgram:
    return torch_program(lambda x: x.logcumsumexp(1), torch.randn(4, 8))


def log_sigmoid() -> ExportedProgram:
    return torch_program(nn.LogSigmoid(), torch.randn(4, 8))


def minutes() -> ExportedProgram:
    return torch_program(lambda seconds: seconds // 60, torch.randint(0, 86400, (8,)))


def scale_pixels() -> ExportedProgram:
    image = torch.randint(0, 256, (8, 8), dtype=torch.uint8)
    return torch_program(lambda image: image / 255, image, free=(0, 1))


def max_norm() -> ExportedProgram:
    return torch_program(lambda x: torch.linalg.vector_norm(x, torch.inf, 1), torch.randn(4, 8))


def half_layer_norm() -> ExportedProgram:
    return torch_program(nn.LayerNorm(64).half(), torch.randn(4, 64).half())


def rms_norm() -> ExportedProgram:
    return torch_program(nn.RMSNorm(8), torch.randn(4, 8))
