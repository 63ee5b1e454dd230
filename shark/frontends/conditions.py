"""A graph's branches, and the numbers that decide between them, read without running it."""

import collections
import functools
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from shark.frontends.model import Operation
from shark.schema.tensors import Array

IF_WAYS = ("then", "else")
NO_TRIPS, SOME_TRIPS = LOOP_WAYS = ("no trips", "some trips")
FEW = 8  # a larger constant is a weight, and not a threshold

_COMPARISONS = {
    *("equal", "notequal", "less", "lessequal", "lessorequal"),
    *("greater", "greaterequal", "greaterorequal"),
}
_LIMITS = {"clip", "clipbyvalue", "min", "max", "minimum", "maximum"}
_KEEP_VALUES = {
    *("identity", "cast", "castlike", "reshape", "squeeze", "unsqueeze", "expanddims"),
    *("expand", "broadcastto", "abs", "reducemax", "reducemin", "reducemean", "mean"),
}
_READ_SIZES = {"shape", "shapen", "size", "rank"}


@dataclass(frozen=True)
class Fork:
    """A condition or a loop."""

    name: str
    ways: Sequence[str]
    deciders: Sequence[str]  # the values that choose the way: for a loop, before its first trip


@dataclass
class Outline:
    """A graph with its subgraphs laid out flat."""

    inputs: Collection[str]
    operations: list[Operation] = field(default_factory=list)
    constants: dict[str, Array] = field(default_factory=dict)  # those of few elements
    forks: list[Fork] = field(default_factory=list)

    def link(self, sources: Iterable[str], targets: Iterable[str]) -> None:
        """For values that are handed to a subgraph, or back."""
        for source, target in zip(sources, targets, strict=False):
            self.operations.append(Operation("", "Identity", [source], [target]))

    @functools.cached_property
    def kinds(self) -> set[str]:
        return {operation.kind for operation in self.operations}

    @functools.cached_property
    def _makers(self) -> Mapping[str, list[Operation]]:
        makers = collections.defaultdict(list)
        for operation in self.operations:
            for value in operation.outputs:
                makers[value].append(operation)
        return makers

    @functools.cached_property
    def _open_forks(self) -> list[Fork]:
        """Those that the inputs decide. A loop over a dimension is never without trips."""
        return [
            fork
            for fork in self.forks
            if self._reaches_input(fork.deciders, through_sizes=fork.ways != LOOP_WAYS)
        ]

    def branches(self) -> list[str]:
        names = (branch_name(fork.name, way) for fork in self._open_forks for way in fork.ways)
        return list(dict.fromkeys(names))

    def compared_constants(self) -> list[float]:
        found: list[float] = []
        for fork in self._open_forks:
            found += self._thresholds(self._upstream(fork.deciders, through_sizes=True))
        for fork in self._open_forks:  # an input may itself be the flag, the count or the case
            found += range(len(fork.ways))
        found += self._thresholds(self.operations)
        return list(dict.fromkeys(float(x) for x in found if math.isfinite(x)))

    def _upstream(self, values: Iterable[str], *, through_sizes: bool) -> Iterator[Operation]:
        """The operations that these values come of, the nearest first."""
        todo, seen = collections.deque(values), set()
        while todo:
            if (value := todo.popleft()) in seen:
                continue
            seen.add(value)
            for maker in self._makers.get(value, ()):
                if through_sizes or maker.kind not in _READ_SIZES:
                    yield maker
                    todo += maker.inputs

    def _reaches_input(self, values: Sequence[str], *, through_sizes: bool) -> bool:
        makers = self._upstream(values, through_sizes=through_sizes)
        return any(x in self.inputs for x in values) or any(
            x in self.inputs for maker in makers for x in maker.inputs
        )

    def _numbers(self, value: str) -> list[float]:
        """A constant's elements. A loop's own variables have several makers, and so have none."""
        while value not in self.constants:
            makers = self._makers.get(value, [])
            if len(makers) != 1 or makers[0].kind not in _KEEP_VALUES:
                return []
            value = makers[0].inputs[0]
        array = self.constants[value]
        return array.astype(float).ravel().tolist() if array.dtype.kind in "iuf" else []

    def _thresholds(self, operations: Iterable[Operation]) -> Iterator[float]:
        for operation in operations:
            if operation.kind in _COMPARISONS or operation.kind in _LIMITS:
                numbers = {value: self._numbers(value) for value in operation.inputs}
                compared = [value for value in numbers if not numbers[value]]
                for number in (x for some in numbers.values() for x in some):
                    if compared:
                        yield self._at_source(compared[0], number)
                        yield number

    def _at_source(self, value: str, number: float) -> float:
        """What gives `value` this number, before it is scaled or shifted by constants."""
        while len(makers := self._makers.get(value, [])) == 1:
            kind, operands = makers[0].kind, makers[0].inputs
            if kind in _KEEP_VALUES:
                value = operands[0]
                continue
            if len(operands) != 2:
                break
            left, right = map(self._numbers, operands)
            constant = right or (left if kind in ("add", "mul") else [])
            if len(constant) != 1 or not constant[0]:
                break
            earlier = {
                "add": number - constant[0],
                "sub": number + constant[0],
                "mul": number / constant[0],
                **dict.fromkeys(("div", "realdiv", "floordiv"), number * constant[0]),
            }
            if kind not in earlier:
                break
            value, number = operands[0 if right else 1], earlier[kind]
        return number


def branch_name(fork: str, way: str) -> str:
    return f"{fork} ({way})"


def inside(fork: str, way: str) -> str:
    """What leads the names of the forks within one way. A loop has only its body."""
    return f"{fork} > " if way in LOOP_WAYS else f"{branch_name(fork, way)} > "


def case_ways(count: int) -> list[str]:
    return [f"case {number}" for number in range(count)]
