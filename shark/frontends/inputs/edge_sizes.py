"""The sizes that real use brings sooner or later: 1, odd, one past a tile, and a range's ends."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence

from shark.frontends import specs
from shark.schema.inputs import InputSpec

Sizes = dict[str, int]

_ODD = 7
_LARGE = (257, 131, 97, 67)  # primes, for the dimensions that have no upper end: the last first
_BETWEEN = (2, 3, 17, 5, 33, 4, 9, 65, 16, 13)
_TILE = 32
# Any two columns have each pair of the least, an odd and the largest size in some row.
_CORNERS = [(a, b, (a + b) % 3, (a + 2 * b) % 3) for a in range(3) for b in range(3)]
_LEAST_BUDGET, MOST_VALUES = 1 << 16, 1 << 24  # of all the inputs of one set


def at_sizes(spec: InputSpec, sizes: Sizes) -> InputSpec:
    """The spec with one size for each dimension: these, or else its first."""
    return specs.resized(spec, {x: (y,) for x, y in {**spec.sizes_at(0), **sizes}.items()})


def count_values(spec: InputSpec, sizes: Sizes) -> int:
    sized = at_sizes(spec, sizes)
    return sum(math.prod(sized.shape(tensor)) for tensor in sized.tensors)


class SizePlanner:
    """Finds sizes within the spec's ranges that the model `takes`.

    Unless `thorough`, they are only the least sizes, odd ones, and the ranges' upper ends.
    """

    def __init__(self, spec: InputSpec, takes: Callable[[Sizes], bool], thorough: bool) -> None:
        self._spec, self._takes, self._thorough = spec, takes, thorough
        self._usual = spec.sizes_at(0)
        steps = range(spec.dynamic_steps)
        typical = max(count_values(spec, spec.sizes_at(step)) for step in steps)
        self._budget = max(_LEAST_BUDGET if thorough else 0, 4 * typical)
        self._groups = self._tied([x for x in spec.ranges if x not in spec.formulas])

    def _tied(self, names: Sequence[str]) -> list[tuple[str, ...]]:
        """Dimensions that only change together are one."""
        other = self._spec.sizes_at(1)
        alike: dict[object, list[str]] = {}
        for name in names:
            is_free = len(names) == 1 or self._takes({name: other[name]})
            alike.setdefault(name if is_free else self._spec.sizes[name], []).append(name)
        return [tuple(group) for group in alike.values()]

    def plans(self) -> Iterator[Sizes]:
        """The dimensions are crossed. Where the model refuses that, each changes alone."""
        for wanted in self._wanted() if self._groups else ():
            sizes = self._affordable(wanted)
            if self._takes(sizes):
                yield sizes
            else:
                yield from filter(self._takes, self._in_parts(sizes))

    def _wanted(self) -> Iterator[list[int]]:
        """A size for each group."""
        ends = [self._ends(group, place) for place, group in enumerate(reversed(self._groups))]
        ends.reverse()
        if not self._thorough:
            yield [each[0] for each in ends]
            yield [self._nearest(x, self._usual[x[0]] + 1 | 1) for x in self._groups]
        else:
            for corner in _CORNERS:
                yield [each[corner[place % 4]] for place, each in enumerate(ends)]
            for turn in range(len(_BETWEEN)):
                wanted = (_BETWEEN[(turn + 3 * n) % len(_BETWEEN)] for n in range(len(ends)))
                yield list(itertools.starmap(self._nearest, zip(self._groups, wanted, strict=True)))

    def upper_ends(self) -> Iterator[tuple[str, Sizes]]:
        """Each end that is declared, with the other dimensions as usual."""
        for group in self._groups:
            if (high := self._spec.ranges[group[0]][1]) is not None:
                yield group[0], dict.fromkeys(group, high)

    def _ends(self, group: Sequence[str], place: int) -> tuple[int, int, int]:
        low = max(self._spec.ranges[group[0]][0], 1)
        least = self._nearest(group, low)
        if not self._thorough:
            return least, least, least
        large = _LARGE[place % len(_LARGE)]
        large = large if large > low else 2 * low + 1
        return least, self._nearest(group, max(_ODD, least + 1 | 1)), self._nearest(group, large)

    def _nearest(self, group: Sequence[str], size: int) -> int:
        """The first that the model takes from there on, such as a multiple of its stride."""
        low, high = self._spec.ranges[group[0]]
        size = size if size >= low else low + size
        size = size if high is None or size <= high else high - 1 | 1
        while size > low and count_values(self._spec, dict.fromkeys(group, size)) > self._budget:
            size = size // 4 * 2 + 1 if size > 3 else size - 1
        steps = range(size, size + (_TILE if self._thorough else 3))
        tiles = (-(-size // tile) * tile for tile in (8, _TILE, 2 * _TILE))
        doubled = (size << shift | 1 for shift in range(1, 12))
        for each in dict.fromkeys([*steps, *tiles, *doubled]):
            sizes = dict.fromkeys(group, each)
            if count_values(self._spec, sizes) <= 2 * self._budget and self._takes(sizes):
                return each
        return self._usual[group[0]]

    def _affordable(self, wanted: list[int]) -> Sizes:
        """Within the budget, by making the largest dimension smaller."""
        while count_values(self._spec, self._named(wanted)) > self._budget:
            place = max(range(len(wanted)), key=wanted.__getitem__)
            smaller = self._nearest(self._groups[place], wanted[place] // 4 * 2 + 1)
            if smaller >= wanted[place]:
                break
            wanted[place] = smaller
        return self._named(wanted)

    def _named(self, wanted: Sequence[int]) -> Sizes:
        return {x: size for group, size in zip(self._groups, wanted, strict=True) for x in group}

    def _in_parts(self, sizes: Sizes) -> Iterator[Sizes]:
        """As many of those changes as go together, and then each of the others."""
        together: Sizes = {}
        for group in self._groups:
            alone = {name: sizes[name] for name in group}
            if self._takes(together | alone):
                together |= alone
            elif not self._thorough:
                yield alone
        yield together
