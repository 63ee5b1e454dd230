"""The two models of models.csv that transformers does not have."""

import torch
from torch import nn


class UNet(nn.Module):
    """One step down and one up, with a group norm and a skip connection."""

    def __init__(self, width: int = 8) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, width, kernel_size=3, padding=1)
        self.down = nn.Conv2d(width, 2 * width, kernel_size=3, stride=2, padding=1)
        self.norm = nn.GroupNorm(4, 2 * width)
        self.up = nn.ConvTranspose2d(2 * width, width, kernel_size=2, stride=2)
        self.head = nn.Conv2d(2 * width, 3, kernel_size=1)
        nn.init.normal_(self.norm.weight, 1.0, 0.1)
        nn.init.normal_(self.norm.bias, 0.0, 0.1)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        skip = nn.functional.silu(self.stem(image))
        deep = nn.functional.silu(self.norm(self.down(skip)))
        return self.head(torch.cat([skip, self.up(deep)], dim=1))


def unet() -> nn.Module:
    return UNet()


class Recurrent(nn.Module):
    """Token embeddings, an LSTM cell that is run once for each, and a tag for each."""

    def __init__(self, words: int = 50, width: int = 16) -> None:
        super().__init__()
        self.embedding = nn.Embedding(words, width)
        self.cell = nn.LSTMCell(width, width)
        self.head = nn.Linear(width, 10)

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        state, steps = None, []
        for token in self.embedding(ids).unbind(1):
            state = self.cell(token, state)
            steps.append(state[0])
        return self.head(torch.stack(steps, dim=1))


def recurrent() -> nn.Module:
    return Recurrent()
