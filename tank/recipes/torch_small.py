"""A torch model small enough to run in moments on a software Vulkan device."""

import torch
from torch import nn


class ConvAttention(nn.Module):
    """A convolutional stem, one attention block and a classifier."""

    def __init__(self, width: int = 16) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, width, kernel_size=4, stride=4)
        self.norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.head = nn.Linear(width, 10)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        tokens = self.stem(image).flatten(2).transpose(1, 2)
        query, key, value = self.qkv(self.norm(tokens)).chunk(3, dim=-1)
        tokens = tokens + (query @ key.transpose(1, 2)).softmax(-1) @ value
        return self.head(nn.functional.gelu(tokens).mean(1))


def conv_attention() -> nn.Module:
    return ConvAttention()
