"""The child side of `shark layers`: the framework's intermediate values, written to disk."""

from dataclasses import dataclass
from pathlib import Path

from shark.frontends import reference
from shark.frontends.model import prepared_model
from shark.frontends.protocol import Request
from shark.schema import tensors
from shark.schema.entry import Tensor


@dataclass(frozen=True)
class Tapped:
    layers: list[tuple[str, list[Tensor]]]  # each call of each layer, in the order of their ends
    outputs: list[Tensor]


def tap(request: Request, shape: str, entry: Path, inputs: list[Tensor], folder: Path) -> Tapped:
    layers: list[tuple[str, list[Tensor]]] = []

    def keep(name: str, arrays: list[tensors.Array]) -> None:
        saved = [
            tensors.save(folder, f"tap{len(layers)}_{n}.bin", name, x) for n, x in enumerate(arrays)
        ]
        layers.append((name, saved))

    model, arrays = prepared_model(request), [tensors.load(entry, each) for each in inputs]
    outputs = enumerate(reference.answer(model, arrays).items())
    saved = [tensors.save(folder, f"own{n}.bin", name, array) for n, (name, array) in outputs]
    model.tap(arrays, shape, keep)
    return Tapped(layers, saved)
