"""The child side of `shark layers`: the framework's intermediate values, written to disk."""

from dataclasses import dataclass
from pathlib import Path

from shark.frontends import reference
from shark.frontends.inputs.prepare import prepared_model
from shark.frontends.model import Keep
from shark.frontends.protocol import Request
from shark.schema import tensors
from shark.schema.entry import InputSet, Tensor


@dataclass(frozen=True)
class Tapped:
    layers: list[tuple[str, list[Tensor]]]  # each call of each layer, in the order of their ends
    outputs: list[Tensor]
    wide_layers: list[tuple[str, list[Tensor]]]  # the same in f64, for atol=auto


def tap(request: Request, shape: str, entry: Path, each: InputSet, folder: Path) -> Tapped:
    def keeper(found: list[tuple[str, list[Tensor]]], stem: str) -> Keep:
        def keep(name: str, arrays: list[tensors.Array]) -> None:
            files = (f"{stem}{len(found)}_{index}.bin" for index in range(len(arrays)))
            saved = [tensors.save(folder, x, name, y) for x, y in zip(files, arrays, strict=True)]
            found.append((name, saved))

        return keep

    model = prepared_model(request, each.function)
    arrays = [tensors.load(entry, tensor) for tensor in each.inputs]
    outputs = enumerate(reference.answer(model, arrays).items())
    saved = [tensors.save(folder, f"own{n}.bin", name, array) for n, (name, array) in outputs]
    tapped = Tapped([], saved, [])
    if request.references:
        with model.keeping_state():
            model.run_wide(arrays, keeper(tapped.wide_layers, "wide"))
    model.tap(arrays, shape, keeper(tapped.layers, "tap"))
    return tapped
