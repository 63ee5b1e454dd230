"""The sizes that real use brings sooner or later: 1, odd, one past a tile, and a range's ends."""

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
        """The dimensions are crossed. A model that refuses some sizes gets the nearest."""
        for wanted in self._wanted() if self._groups else ():
            sizes = self._affordable(list(map(self._within_range, self._groups, wanted)))
            if not self._takes(sizes):
                sizes = self._named([self._nearest(x, sizes[x[0]]) for x in self._groups])
            if count_values(self._spec, sizes) <= 4 * self._budget and self._takes(sizes):
                yield sizes
            else:
                yield from filter(self._takes, self._in_parts(sizes))

    def upper_ends(self) -> Iterator[Sizes]:
        """Each end that is declared, with the other dimensions as usual."""
        for group in self._groups:
            if (high := self._spec.ranges[group[0]][1]) is not None:
                yield dict.fromkeys(group, high)

    def _wanted(self) -> Iterator[list[int]]:
        """A size for each group."""
        lows = [max(self._spec.ranges[group[0]][0], 1) for group in self._groups]
        if not self._thorough:
            yield lows
            yield [self._usual[group[0]] + 1 | 1 for group in self._groups]
            return
        places = range(len(lows))
        large = [_LARGE[place % len(_LARGE)] for place in reversed(places)]
        for corner in _CORNERS:
            yield [(lows[n], _ODD, large[n])[corner[n % len(corner)]] for n in places]
        for turn in range(len(_BETWEEN)):
            yield [_BETWEEN[(turn + 3 * n) % len(_BETWEEN)] for n in places]

    def _within_range(self, group: Sequence[str], size: int) -> int:
        low, high = self._spec.ranges[group[0]]
        size = size if size >= low else low + size
        return size if high is None or size <= high else high - 1 | 1

    def _nearest(self, group: Sequence[str], size: int) -> int:
        """The first that the model takes from there on, such as a multiple of its stride."""
        steps = range(size, size + (_TILE if self._thorough else 3))
        tiles = (-(-size // tile) * tile for tile in (8, _TILE, 2 * _TILE))
        doubled = (size << shift | 1 for shift in range(1, 12))
        for each in dict.fromkeys([*steps, *tiles, *doubled]):
            sizes = dict.fromkeys(group, each)
            if count_values(self._spec, sizes) <= 2 * self._budget and self._takes(sizes):
                return each
        return self._usual[group[0]]

    def _affordable(self, wanted: list[int]) -> Sizes:
        """Within the budget, by halving the dimension that has grown most, to an odd size."""
        usual = [self._usual[group[0]] for group in self._groups]
        while count_values(self._spec, self._named(wanted)) > self._budget:
            place = max(range(len(wanted)), key=lambda n: wanted[n] / max(usual[n], 1))
            size = wanted[place]
            wanted[place] = max(usual[place], size // 4 * 2 + 1 if size > 3 else size - 1)
            if wanted[place] >= size:
                break
        return self._named(wanted)

    def _named(self, wanted: Sequence[int]) -> Sizes:
        return {x: size for group, size in zip(self._groups, wanted, strict=True) for x in group}

    def _in_parts(self, sizes: Sizes) -> Iterator[Sizes]:
        """As many of those changes as go together, and then each of the others."""
        together: Sizes = {}
        for group in self._groups:
            alone = {name: sizes[name] for name in group}
            is_modest = count_values(self._spec, together | alone) <= 4 * self._budget
            if is_modest and self._takes(together | alone):
                together |= alone
            elif not self._thorough:
                yield alone
        yield together
