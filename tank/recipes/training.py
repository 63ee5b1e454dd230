"""Small models that return their loss, for rows that end in #grad."""

import torch
from torch import nn
from torch.nn import functional


class Classifier(nn.Module):
    """Two convolutions with a norm and a pool, under a cross-entropy."""

    def __init__(self, width: int = 8) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, width, 3, padding=1)
        self.norm = nn.GroupNorm(2, width)
        self.down = nn.Conv2d(width, 2 * width, 3, stride=2, padding=1)
        self.head = nn.Linear(2 * width, 10)

    def forward(self, image: torch.Tensor, label: torch.Tensor) -> torch.Tensor:
        x = functional.avg_pool2d(self.norm(self.stem(image)).relu(), 2)
        logits = self.head(self.down(x).relu().mean((2, 3)))
        return functional.cross_entropy(logits, label)


class LanguageModel(nn.Module):
    """One causal block. Its head is its embedding, and its keys' bias has a gradient of zero."""

    def __init__(self, width: int = 16, heads: int = 2, words: int = 50) -> None:
        super().__init__()
        self.heads = heads
        self.embedding = nn.Embedding(words, width)
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))
        self.up, self.down = nn.Linear(width, 2 * width), nn.Linear(2 * width, width)
        nn.init.normal_(self.embedding.weight, std=width**-0.5)

    def forward(self, ids: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        x = self.embedding(ids)
        normed = self.norm1(x)
        query, key, value = (
            layer(normed).unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        mixed = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        x = x + self.down(functional.gelu(self.up(self.norm2(x))))
        logits = x @ self.embedding.weight.T
        return functional.cross_entropy(logits.flatten(0, 1), targets.flatten())


class Forecaster(nn.Module):
    """An LSTM, under the squared error of what it foretells."""

    def __init__(self, width: int = 8) -> None:
        super().__init__()
        self.lstm = nn.LSTM(4, width, batch_first=True)
        self.head = nn.Linear(width, 4)

    def forward(self, frames: torch.Tensor, following: torch.Tensor) -> torch.Tensor:
        return functional.mse_loss(self.head(self.lstm(frames)[0][:, -1]), following)


def cnn() -> nn.Module:
    return Classifier()


def transformer() -> nn.Module:
    return LanguageModel()


def lstm() -> nn.Module:
    return Forecaster()
