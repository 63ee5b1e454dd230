"""A KV cache of fixed size, which a function takes and returns as tensors.

Slot n holds the token at position n. A model builds its own masks from these layers' sizes, so
causal order, sliding windows and position biases stay the model's code.
"""

from collections.abc import Sequence
from typing import Any

import torch
from transformers.cache_utils import Cache, DynamicLayer


class WrittenOnce(DynamicLayer):
    """Keeps a prompt's keys and values, or those of an encoder's output."""

    def update(self, keys: Any, values: Any, *_: Any, **__: Any) -> tuple[Any, Any]:
        self.keys, self.values, self.is_initialized = keys, values, True
        return keys, values


class Slots(DynamicLayer):
    """Takes one token, at a position that is known only as the module runs."""

    is_compileable = True  # so that no model decides from the position to leave out its mask

    def __init__(self, keys: Any, values: Any, position: Any, chosen: Any) -> None:
        super().__init__()
        self.keys, self.values, self.is_initialized = keys, values, True
        self.position, self.chosen = position, chosen

    def update(self, keys: Any, values: Any, *_: Any, **__: Any) -> tuple[Any, Any]:
        # IREE fuses a select with what feeds it. A scatter would take a dispatch and a copy.
        self.keys = torch.where(self.chosen, keys, self.keys)
        self.values = torch.where(self.chosen, values, self.values)
        return self.keys, self.values

    def get_seq_length(self) -> Any:
        return self.position

    def get_max_length(self) -> int:
        return int(self.keys.shape[-2])

    def get_mask_sizes(self, query_length: int) -> tuple[int, int]:
        return self.get_max_length(), 0


def empty() -> Any:
    return Cache(layer_class_to_replicate=WrittenOnce)


def writing_at(position: Any, keys: Any, values: Any) -> Any:
    """`keys` and `values` are [layers, heads, slots, width]."""
    chosen = (torch.arange(keys.shape[-2]) == position)[:, None]
    return Cache(layers=[Slots(*pair, position, chosen) for pair in _by_layer(keys, values)])


def read_only(keys: Any, values: Any) -> Any:
    cache = empty()
    for layer, pair in enumerate(_by_layer(keys, values)):
        cache.update(*pair, layer)
    return cache


def tensors_of(cache: Any, slots: int | None = None) -> tuple[Any, Any]:
    """Its keys and its values, with zeros after them up to `slots`."""

    def joined(layers: Sequence[Any]) -> Any:
        whole = torch.cat(list(layers))
        spare = slots - whole.shape[-2] if slots else 0
        return torch.nn.functional.pad(whole, (0, 0, 0, spare)) if spare else whole

    return joined([x.keys for x in cache.layers]), joined([x.values for x in cache.layers])


def _by_layer(keys: Any, values: Any) -> list[tuple[Any, Any]]:
    return [(keys[n : n + 1], values[n : n + 1]) for n in range(len(keys))]
