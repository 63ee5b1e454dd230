"""torch models, as exported programs."""

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram
from torch.nn import functional

from benchmarks.real_bugs.builders import torch_program


def float_remainder() -> ExportedProgram:
    return torch_program(lambda x, period: x.fmod(period), torch.randn(8), torch.rand(8) + 1)


def clamp() -> ExportedProgram:
    return torch_program(lambda x: x.clamp(-1, 1), torch.randn(4, 8))


def descending_sort() -> ExportedProgram:
    return torch_program(lambda x: x.sort(1, descending=True).values, torch.randn(4, 8))


def soft_shrink() -> ExportedProgram:
    return torch_program(nn.Softshrink(), torch.randn(4, 8))


def cyclic_shift() -> ExportedProgram:
    return torch_program(lambda x: x.roll(-8, 1), torch.randn(4, 32), free=(0, 1))


def distillation_loss() -> ExportedProgram:
    def forward(logits: Tensor, target: Tensor) -> Tensor:
        return functional.kl_div(logits.log_softmax(1), target, reduction="sum")

    return torch_program(forward, torch.randn(4, 8), torch.randn(4, 8).softmax(1))


def scaled_scores() -> ExportedProgram:
    def forward(unused: Tensor, query: Tensor, key: Tensor) -> Tensor:
        return torch.baddbmm(unused, query, key, beta=0, alpha=0.5)

    return torch_program(forward, torch.randn(2, 3, 3), torch.randn(2, 3, 4), torch.randn(2, 4, 3))
