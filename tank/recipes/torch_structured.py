"""Small torch models whose work is in lookups, scatters and recurrences."""

import torch
from torch import nn


class Recommender(nn.Module):
    """As DLRM: bags of embeddings, and every pair's dot product."""

    def __init__(self, fields: int = 3, width: int = 8) -> None:
        super().__init__()
        self.bags = nn.ModuleList(nn.EmbeddingBag(100, width, mode="sum") for _ in range(fields))
        self.bottom = nn.Sequential(nn.Linear(5, width), nn.ReLU())
        self.top = nn.Linear(width + fields * (fields + 1) // 2, 4)
        self.register_buffer("pairs", torch.tril_indices(fields + 1, fields + 1, -1))

    def forward(self, dense: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
        own = self.bottom(dense)
        vectors = torch.stack([own, *(bag(ids[:, n]) for n, bag in enumerate(self.bags))], 1)
        products = (vectors @ vectors.mT)[:, self.pairs[0], self.pairs[1]]
        return self.top(torch.cat([own, products], 1))


def recommender() -> tuple[nn.Module, tuple[torch.Tensor, ...]]:
    return Recommender(), (torch.randn(4, 5), torch.randint(100, (4, 3, 2)))


class GraphNetwork(nn.Module):
    """Each node takes the mean of its neighbours' messages."""

    def __init__(self, width: int = 8) -> None:
        super().__init__()
        self.message, self.update = nn.Linear(width, width), nn.Linear(2 * width, 3)

    def forward(self, nodes: torch.Tensor, edges: torch.Tensor) -> torch.Tensor:
        sent = self.message(nodes)[edges[0]]
        total = torch.zeros_like(nodes).index_add(0, edges[1], sent)
        degree = torch.zeros(nodes.size(0)).scatter_add(0, edges[1], torch.ones(sent.size(0)))
        mean = total / degree.clamp(min=1)[:, None]
        return self.update(torch.cat([nodes, mean], 1)).log_softmax(-1)


def graph_network() -> tuple[nn.Module, tuple[torch.Tensor, ...]]:
    return GraphNetwork(), (torch.randn(10, 8), torch.randint(10, (2, 30)))


class LineReader(nn.Module):
    """OCR as in CRNN: convolutions over a line of text, then an LSTM each way along it."""

    def __init__(self) -> None:
        super().__init__()
        self.look = nn.Sequential(nn.Conv2d(1, 8, 3, padding=1), nn.Hardswish(), nn.MaxPool2d(4))
        self.read = nn.LSTM(16, 8, batch_first=True, bidirectional=True)
        self.letters = nn.Linear(16, 27)

    def forward(self, line: torch.Tensor) -> torch.Tensor:
        return self.letters(self.read(self.look(line).flatten(1, 2).mT)[0])


def line_reader() -> tuple[nn.Module, torch.Tensor]:
    return LineReader(), torch.randn(1, 1, 8, 24)
