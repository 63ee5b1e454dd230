"""The user's texts, images or sounds in batches, which hold each example once for each shape.

The static case has one size throughout: examples are padded to the longest, and the last batch is
filled with copies. The dynamic case pads each batch to its own longest, and its last one is short.
A batch's arrays are made when they are asked for, so that few are in memory at a time.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from shark.errors import UsageError
from shark.frontends.data.tables import is_table
from shark.frontends.inputs.media import Processor, read_records
from shark.frontends.model import Model, Outputs
from shark.frontends.protocol import announce
from shark.schema.inputs import InputSpec
from shark.schema.tensors import Array
from shark.system.log import Waypoint

_DYNAMIC_BATCH = 16
_BATCH_TOKENS = 512  # a decoder gives a whole vocabulary of scores for each
_SAMPLED = 4  # of the static batches

_Shapes = Mapping[str, tuple[int, ...]]  # of each input, without the batch's axis


@dataclass(frozen=True)
class Batch:
    label: str
    members: tuple[int, ...]  # the numbers of its examples
    size: int  # copies of the last one fill it up to this
    shapes: _Shapes


class Batches:
    """`cell` is what the row says of the inputs. Sizes that it or the model fixes are kept to."""

    def __init__(self, data: Path, model: Model, folder: Path, cell: InputSpec) -> None:
        """`folder` has the model's processor."""
        self.folder, self._model, self._cell = folder, model, cell
        self.is_table = is_table(data)
        self.records = records = read_records(data)
        self._declared = model.spec
        self._dims = {x.name: x.dims for x in (*model.spec.tensors, *cell.tensors)}
        self._process = Processor(model, folder, self._most_tokens())
        self._shapes = [self._measure(number) for number in range(len(records))]
        if cut := self._process.cut:
            place, limit = next(iter(cut.items()))
            model.warn(
                f"{len(cut)} of {len(records)} texts are cut to {limit} tokens, first {place}"
            )
        self.by_shape = {"static": self._static(), "dynamic": list(self._dynamic())}

    def _most_tokens(self) -> int | None:
        dims = self._dims.get("input_ids", ())
        if len(dims) < 2:
            return None
        return self._given_size(dims[1]) or self._declared.ranges.get(str(dims[1]), (0, None))[1]

    def _given_size(self, dim: int | str) -> int | None:
        """The static size that the model or the row gives a dimension, if either does."""
        return dim if isinstance(dim, int) else next(iter(self._cell.sizes.get(dim, ())), None)

    def _is_free(self, dim: int | str) -> bool:
        """Whether the dynamic case may choose its size."""
        is_listed = dim in self._cell.sizes and dim not in self._cell.ranges
        return isinstance(dim, str) and not is_listed and not self._model.no_dynamic

    def _measure(self, number: int) -> _Shapes:
        record = self.records[number]
        announce(Waypoint(f"reading example {number + 1} of {len(self.records)}", 2, 4, 0))
        arrays = self._process(record)
        shapes = {name: array.shape[1:] for name, array in arrays.items()}
        if any(len(array) != 1 for array in arrays.values()):
            raise UsageError(f"the processor makes several inputs of {record.place}: give arrays")
        if not number:
            self._inputs = list(shapes)
        elif list(shapes) != self._inputs:
            raise UsageError(f"{record.place} is another kind of data than {self.records[0].place}")
        return shapes

    @property
    def _batch_dim(self) -> int | str:
        return next((self._dims[x][0] for x in self._inputs if self._dims.get(x)), "batch")

    def _static(self) -> list[Batch]:
        everything, size = range(len(self.records)), self._given_size(self._batch_dim) or 1
        shapes = self._padded(everything, static=True)
        if not self._has_mask and any(each != shapes for each in self._shapes):
            self._model.warn(
                "the static case pads examples to one length, and the model takes no mask, "
                "so its accuracy there may not be that of the examples as they are"
            )
        groups = (everything[start : start + size] for start in everything[::size])
        return [Batch(self._label(group), tuple(group), size, shapes) for group in groups]

    def _dynamic(self) -> Iterator[Batch]:
        size = self._given_size(self._batch_dim)
        is_free = self._is_free(self._batch_dim)
        most = _DYNAMIC_BATCH if is_free else size or 1
        low, high = self._range(self._batch_dim)
        for group in self._groups(max(low, min(most, high or most))):
            filled = max(len(group), low if is_free else most)
            shapes = self._padded(group, static=False)
            yield Batch(self._label(group), tuple(group), filled, shapes)

    def _groups(self, size: int) -> Iterator[list[int]]:
        """Without a mask, padding would change an example's answer."""
        group = [0]
        for number in range(1, len(self.records)):
            tokens = max(self._tokens(x) for x in (*group, number)) * (len(group) + 1)
            is_alike = self._has_mask or self._shapes[number] == self._shapes[group[0]]
            if len(group) == size or not is_alike or tokens > _BATCH_TOKENS:
                yield group
                group = []
            group.append(number)
        yield group

    @property
    def _has_mask(self) -> bool:
        return any("mask" in name for name in self._model.inputs_among(self._inputs))

    def _range(self, dim: int | str) -> tuple[int, int | None]:
        return {**self._declared.ranges, **self._cell.ranges}.get(str(dim), (1, None))

    def _tokens(self, number: int) -> int:
        return self._shapes[number].get("input_ids", (0,))[0]

    def _padded(self, group: Sequence[int], static: bool) -> _Shapes:
        """Sizes that hold each of these examples."""
        padded = {}
        for name in self._inputs:
            shapes = [self._shapes[number][name] for number in group]
            sizes = [max(axis) for axis in zip(*shapes, strict=True)]
            dims = self._dims.get(name, ())[1:]
            is_sequence = len(sizes) == len(dims) == 1  # an image of another size is an error
            if is_sequence and (static or not self._is_free(dims[0])):
                least = self._given_size(dims[0]) or max(x[name][0] for x in self._shapes)
                sizes = [max(sizes[0], least)]
            if is_sequence:
                sizes = [max(sizes[0], self._range(dims[0])[0])]
            padded[name] = tuple(sizes)
        return padded

    def _label(self, group: Sequence[int]) -> str:
        first = self.records[group[0]].place
        return f"{first} and the next {len(group) - 1}" if group[1:] else first

    def sample(self) -> list[Batch]:
        """The few that the model is exported for. They have the least and the largest sizes."""
        static, dynamic = self.by_shape["static"], self.by_shape["dynamic"]
        chosen = {batch.label: batch for batch in static[:_SAMPLED]}
        for batch in (max(dynamic, key=lambda x: x.size), min(dynamic, key=lambda x: x.size)):
            chosen.setdefault(batch.label, batch)
        shortest = min(range(len(self.records)), key=lambda n: list(self._shapes[n].values()))
        alone = self._padded([shortest], static=False)
        if alone != static[0].shapes:
            label = f"{self.records[shortest].place}, unpadded"
            chosen[label] = Batch(label, (shortest,), static[0].size, alone)
        return list(chosen.values())

    def padding(self, batch: Batch, number: int) -> int:
        """How many tokens are added to one of its examples."""
        return batch.shapes.get("input_ids", (0,))[0] - self._tokens(number)

    def arrays(self, batch: Batch) -> Outputs:
        """By the names of the model's inputs."""
        examples = [self._process(self.records[number]) for number in batch.members]
        examples += examples[-1:] * (batch.size - len(examples))
        joined = {
            name: np.concatenate([self._pad(name, each[name], shape) for each in examples])
            for name, shape in batch.shapes.items()
        }
        arrays = self._model.complete(joined)
        return {x: arrays[x] for x in self._model.inputs_among(arrays) if x in arrays}

    def _pad(self, name: str, array: Array, shape: tuple[int, ...]) -> Array:
        """At the end, which leaves each token at the position that it has without padding."""
        widths = [(0, wanted - size) for wanted, size in zip(shape, array.shape[1:], strict=True)]
        return np.pad(array, [(0, 0), *widths], constant_values=self._process.padding(name))
