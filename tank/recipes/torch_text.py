"""A small text model in torch, with a padding mask."""

import torch
from torch import nn


class MaskedEncoder(nn.Module):
    """Token embeddings and one block of BERT: two heads of attention, then a feed-forward layer."""

    def __init__(self, words: int = 50, width: int = 16, heads: int = 2) -> None:
        super().__init__()
        self.heads = heads
        self.embedding = nn.Embedding(words, width)
        self.qkv = nn.Linear(width, 3 * width)
        self.norm = nn.LayerNorm(width)
        self.up = nn.Linear(width, 2 * width)
        self.down = nn.Linear(2 * width, width)
        # A fresh norm multiplies by one and adds zero, so that leaving either out would not show.
        nn.init.normal_(self.norm.weight, 1.0, 0.1)
        nn.init.normal_(self.norm.bias, 0.0, 0.1)

    def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        tokens = self.embedding(ids)
        query, key, value = (
            part.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for part in self.qkv(tokens).chunk(3, dim=-1)
        )
        scores = query @ key.transpose(2, 3) / query.shape[-1] ** 0.5
        scores = scores.masked_fill(mask[:, None, None, :] == 0, -1e4)
        tokens = self.norm(tokens + (scores.softmax(-1) @ value).transpose(1, 2).flatten(2))
        return tokens + self.down(nn.functional.gelu(self.up(tokens)))


def masked_encoder() -> nn.Module:
    return MaskedEncoder()
