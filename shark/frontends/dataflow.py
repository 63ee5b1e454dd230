"""A model's graph in terms that every framework shares."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from shark.schema.tensors import Array

Dims = Sequence[int | str | None]  # None is a dynamic dimension with no name


@dataclass(frozen=True)
class Operation:
    name: str
    kind: str  # from `kind_of`
    inputs: Sequence[str]
    outputs: Sequence[str]
    axis: int = 0  # the one that it indexes


@dataclass(frozen=True)
class Dataflow:
    """Values go by name. An input's is the one that it has in the spec."""

    operations: Sequence[Operation] = ()
    shape: Callable[[str], Dims] = lambda value: ()
    constant: Callable[[str], Array | None] = lambda value: None


def kind_of(operator: str) -> str:
    """One name for `GatherV2`, `GATHER` and `Gather`."""
    return re.sub(r"_|v\d$", "", operator.lower())
