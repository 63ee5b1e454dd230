"""An entry's goldens, and the proof that a case can fail against them."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from shark.schema import tensors
from shark.schema.entry import Entry, InputSet
from shark.schema.row import Row, Tolerance
from shark.schema.tensors import Array
from shark.verify.compare import Named, accepts


def load(entry: Entry, each: InputSet, row: Row) -> Named:
    """An input set's goldens, for the outputs that the row compares."""
    # A plain entry's arrays may all be parts of its first output.
    count = None if entry.manifest.plain else row.judged_outputs
    return [(golden.name, tensors.load(entry.path, golden)) for golden in each.goldens[:count]]


def weaknesses(sets: Sequence[Named], tolerance: Tolerance) -> Iterator[str]:
    """The ways in which a module that does no work would pass against these goldens."""
    zeros_pass = [[accepts(_zeros_like(x), x, tolerance) for _, x in each] for each in sets]
    for index, (name, _) in enumerate(sets[0]):
        arrays = [each[index][1] for each in sets]
        # An output that is exactly zero has zeros for its right answer.
        if all(each[index] for each in zeros_pass) and (largest := max(map(_largest, arrays))):
            yield f'all zeros would pass for "{name}" at {tolerance}: it reaches {largest:.2g}'
    for number, each in enumerate(zeros_pass):
        if all(each):
            yield f"all zeros would pass for input set {number} at {tolerance}"
    for (one, given), (other, wanted) in itertools.permutations(enumerate(sets), 2):
        if all(accepts(a, b, tolerance) for (_, a), (_, b) in zip(given, wanted, strict=True)):
            yield f"the output for input set {one} would pass for set {other} at {tolerance}"


def _zeros_like(array: Array) -> Array:
    return np.zeros(
        array.shape, array.dtype
    )  # unlike np.zeros_like, it takes no memory until written


def _largest(array: Array) -> float:
    return max((float(np.abs(block).max()) for (block,) in tensors.blocks(array)), default=0)


def idle_outputs(sets: Sequence[Named], tolerance: Tolerance) -> list[str]:
    """The outputs for which one constant answer would pass on every input set."""
    if len(sets) < 2:
        return []
    return [
        name
        for index, (name, first) in enumerate(sets[0])
        if all(accepts(first, other[index][1], tolerance) for other in sets[1:])
    ]
