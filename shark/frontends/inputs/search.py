"""Inputs that a model accepts, found by trying them on the framework.

What a graph declares is often not what it does: a dimension that is called free may be fixed by a
weight, or tied to another. A trial costs little, since one that fails mostly fails early.
"""

import dataclasses
import heapq
import itertools
import math
import re
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from shark.errors import StageError
from shark.frontends import reference, specs
from shark.frontends.inputs import domains
from shark.frontends.inputs.draw import draw, with_numbers
from shark.frontends.model import Dataflow, Model
from shark.schema.inputs import InputSpec, TensorSpec, format_inputs
from shark.schema.tensors import dtype_of
from shark.text import excerpt

_MOST_TRIALS, _MOST_SECONDS, _MOST_ELEMENTS = 2000, 120, 2**24
_TRIALS_IN_A_ROW = 60
_NUMBER = re.compile(r"(?<![\w./:])\d{1,9}(?![\w/]|\.\d)")
_SIDES = (
    224,
    256,
    32,
    28,
    128,
    96,
    112,
    160,
    192,
    384,
    512,
    227,
    240,
    299,
    320,
    416,
    448,
    518,
    640,
)
_LENGTHS = (3, 16000, 128, 256, 512, 1024, 77, 80, 3000, 4096)
_FLOAT_RANGES = ((0.25, 2), (0.1, 0.9), (1.25, 3), (-0.1, 0.1), (-2, -0.25))
_INTEGER_RANGES = ((1, 9), (0, 3), (1, 3), (0, 1), (1, 1), (0, 0))


class NoValidInputs(StageError):
    """The framework does not run the model on any inputs that the suite can think of."""

    def __init__(self, spec: InputSpec, complaint: str) -> None:
        least = {name: min(sizes) for name, sizes in spec.sizes.items()}
        cell = format_inputs(spec.replacing(with_numbers(each, least) for each in spec.tensors))
        super().__init__(
            f"found no inputs that the model accepts: {excerpt(complaint, 4)}",
            "setup",
            advice=[
                "correct the sizes and values in this, and give it as --inputs or in a list:",
                f'"{cell}"',
            ],
        )


@dataclass(frozen=True)
class _Trial:
    spec: InputSpec  # with one size for each dimension
    complaint: str = ""
    not_finite: int = 0


@dataclass(frozen=True, order=True)
class _Branch:
    """The changes left to try from one complaint. The newest goes first, and none for too long."""

    turn: int
    age: int
    tried: int
    changes: Iterator[InputSpec] = dataclasses.field(compare=False)


def fit(model: Model, spec: InputSpec, cell: InputSpec, flow: Dataflow) -> InputSpec:
    """The spec, changed as far as it must be for the model to run. What `cell` says is kept."""
    fitter = _Fitter(model, cell, flow)
    start = fitter.trial(_with(spec, spec.sizes_at(0)))
    first = fitter.search(start, spec.sizes if model.examples else cell.sizes)
    if not first:
        raise NoValidInputs(spec, start.complaint)
    found = [fitter.finite(first).spec]
    steps = 1 if model.no_dynamic else spec.dynamic_steps
    for step in range(1, steps):
        at_first_size = dataclasses.replace(found[-1], sizes=found[0].sizes)
        found.append(fitter.another_size(spec, at_first_size, step))
    last = found[-1]
    sizes = {x: tuple(each.sizes.get(x, last.sizes[x])[0] for each in found) for x in last.sizes}
    return dataclasses.replace(last, sizes=sizes)


def _with(spec: InputSpec, sizes: dict[str, int]) -> InputSpec:
    return specs.resized(spec, {name: (size,) for name, size in sizes.items()})


def _ranged(tensor: TensorSpec, ends: tuple[float, float]) -> TensorSpec:
    plain = TensorSpec(tensor.name, tensor.type, tensor.dims)
    return dataclasses.replace(plain, range=ends, distinct=tensor.distinct, values_by="need")


class _Fitter:
    def __init__(self, model: Model, cell: InputSpec, flow: Dataflow) -> None:
        self.model, self.cell, self.flow = model, cell, flow
        self.given = {tensor.name for tensor in cell.tensors if tensor.has_values}
        # Those whose every size the row gives. Of one with a range, it may give the first alone.
        self.listed = [x for x, y in cell.sizes.items() if len(y) > 1 or x not in cell.ranges]
        self.deadline = time.monotonic() + _MOST_SECONDS

    def trial(self, spec: InputSpec, seeds: Sequence[int] = (0, 1)) -> _Trial:
        self.model.prepare(spec)
        not_finite = 0
        for seed in seeds:
            try:
                with reference.catching_rejections():
                    outputs = reference.answer(self.model, self.model.make_valid(draw(spec, seed)))
            except reference.InputsRejected as complaint:
                return _Trial(spec, str(complaint))
            not_finite += reference.count_not_finite(outputs)
        return _Trial(spec, not_finite=not_finite)

    def search(self, start: _Trial, kept: Collection[str]) -> _Trial | None:
        """Change one thing at a time. A complaint not heard before is a new place to go on from."""
        if not start.complaint:
            return start
        heard = {_NUMBER.sub("", start.complaint)}
        queue = [_Branch(0, 0, 0, self.changes(start, kept))]
        for number in range(1, _MOST_TRIALS):
            if not queue or time.monotonic() > self.deadline:
                break
            branch = heapq.heappop(queue)
            spec = next(filter(_is_reasonable, branch.changes), None)
            if not spec:
                continue
            turn = branch.tried // _TRIALS_IN_A_ROW
            heapq.heappush(queue, _Branch(turn, branch.age, branch.tried + 1, branch.changes))
            trial = self.trial(spec)
            if not trial.complaint:
                return trial
            if _NUMBER.sub("", trial.complaint) not in heard:
                heard.add(_NUMBER.sub("", trial.complaint))
                heapq.heappush(queue, _Branch(0, -number, 0, self.changes(trial, kept)))
        return None

    def hints(self, trial: _Trial) -> list[int]:
        """The sizes that the framework's complaint speaks of."""
        text = re.sub(r"(?<=\d)x(?=\d)", " ", trial.complaint)
        said = [int(number) for number in _NUMBER.findall(text)][::-1][:12]
        sizes = dict.fromkeys([*said, *domains.weight_sizes(self.flow, trial.complaint)])
        return [size for size in sizes if size > 1]

    def changes(self, trial: _Trial, kept: Collection[str]) -> Iterator[InputSpec]:
        """The likeliest first."""
        spec, hints = trial.spec, self.hints(trial)
        free = [name for name in spec.sizes if name not in kept and name not in spec.formulas]
        leading = {tensor.dims[0] for tensor in spec.tensors if len(tensor.dims) > 1}
        inner = [name for name in free if name not in leading]
        ordered = [*inner, *(name for name in free if name in leading)]
        sides = [
            [dim for dim in tensor.dims if isinstance(dim, str) and dim in inner][-2:]
            for tensor in spec.tensors
            if len(tensor.dims) > 3
        ]

        def resize(groups: Sequence[Sequence[str]], sizes: Sequence[int]) -> Iterator[InputSpec]:
            for size, names in itertools.product(sizes, groups):
                if any(spec.sizes[name] != (size,) for name in names):
                    yield _with(spec, dict.fromkeys(names, size))

        yield from resize([[name] for name in ordered], hints)
        yield from self.other_values(spec, hints)
        yield from resize(sides, _SIDES)
        yield from _untied(spec, hints, kept)
        yield from resize([[name] for name in inner], (*_LENGTHS, 1))
        yield from resize([*sides, *([name] for name in ordered)], range(2, 65))

    def other_values(self, spec: InputSpec, hints: Sequence[int] = ()) -> Iterator[InputSpec]:
        tensors = [tensor for tensor in spec.tensors if tensor.name not in self.given]
        for tensor in tensors:
            if tensor.mask:  # some are true where they hide
                yield spec.replacing([_ranged(tensor, (0, 1))])
            elif self.model.examples and tensor.distinct is not None:  # perhaps by chance
                yield spec.replacing([dataclasses.replace(tensor, distinct=None, ascending=False)])
        tensors = [x for x in tensors if not x.mask and not x.values and x.type != "i1"]
        integers = [tensor for tensor in tensors if dtype_of(tensor.type).kind in "iub"]
        floats = [tensor for tensor in tensors if tensor not in integers]
        below = [(0, size - 1) for size in sorted(hints, reverse=True) if size < 128]
        for group, ranges in ((integers, (*below, *_INTEGER_RANGES)), (floats, _FLOAT_RANGES)):
            for ends in ranges:
                yield from (spec.replacing([_ranged(tensor, ends)]) for tensor in group[:8])
                if len(group) > 1:
                    yield spec.replacing([_ranged(tensor, ends) for tensor in group])

    def finite(self, best: _Trial) -> _Trial:
        """A NaN checks nothing, and what follows from one differs between correct programs."""
        start = best
        while best.not_finite and time.monotonic() < self.deadline:
            trials = (self.trial(spec) for spec in self.other_values(best.spec))
            better = (x for x in trials if not x.complaint and x.not_finite < best.not_finite)
            found = next(better, None)
            if not found:
                return start  # they are part of the model's answer, as in masked scores
            best = found
        return best

    def another_size(self, wanted: InputSpec, first: InputSpec, step: int) -> InputSpec:
        """Sizes for a further input set, with as many dimensions changed as the model allows."""
        seeds, sizes = [10 + step], wanted.sizes_at(step)
        usual = {x: sizes[x] for x in sizes if first.sizes[x] == wanted.sizes[x][:1]}
        current = self.trial(_with(first, usual), seeds)
        if current.complaint:
            given = self.trial(_with(first, {x: sizes[x] for x in self.listed}), seeds)
            found = self.search(given, self.cell.sizes)
            if not found:
                raise NoValidInputs(wanted, given.complaint)
            current = found
        spec = current.spec
        free = [x for x in wanted.dynamic if x not in self.listed and x not in spec.formulas]
        for name in free:
            if spec.sizes[name] == first.sizes[name]:
                [size] = first.sizes[name]
                others = [usual.get(name, size), size // 2, size * 2]
                tries = [x for x in dict.fromkeys(others) if x != size and x > 1]
                tries = [x for x in tries if spec.allows(name, x)]
                spec = next(self.varied(spec, name, tries, seeds), spec)
        return spec

    def varied(
        self, spec: InputSpec, name: str, sizes: Sequence[int], seeds: Sequence[int]
    ) -> Iterator[InputSpec]:
        """The specs that work with one dimension changed, and any that must follow it."""
        others = [x for x in spec.sizes if x not in (name, *self.listed, *spec.formulas)]
        alike = [other for other in others if spec.sizes[other] == spec.sizes[name]]
        for size in sizes:
            alone = self.trial(_with(spec, {name: size}), seeds)
            if not alone.complaint:
                yield alone.spec
            follow = [{other: hint} for hint in self.hints(alone) for other in others]
            for change in [dict.fromkeys(alike, size), *follow]:
                changed = _with(alone.spec, change)
                if time.monotonic() > self.deadline:
                    return
                if change and _is_reasonable(changed) and not self.trial(changed, seeds).complaint:
                    yield changed


def _untied(spec: InputSpec, hints: Sequence[int], kept: Collection[str]) -> Iterator[InputSpec]:
    """Dimensions can share a name, or the lack of one, and differ in size."""
    uses = [dim for tensor in spec.tensors for dim in tensor.dims]
    for size, (index, tensor) in itertools.product(hints, enumerate(spec.tensors[:8])):
        for axis, dim in enumerate(tensor.dims):
            shared = uses.count(dim) > 1 or dim in spec.formulas
            if isinstance(dim, str) and shared and dim not in kept and spec.sizes[dim] != (size,):
                own = f"{dim}_{index}_{axis}"
                dims = (*tensor.dims[:axis], own, *tensor.dims[axis + 1 :])
                untied = spec.replacing([dataclasses.replace(tensor, dims=dims)])
                ranges = {own: spec.ranges[dim]} if dim in spec.ranges else {}
                yield _with(
                    dataclasses.replace(untied, ranges={**spec.ranges, **ranges}), {own: size}
                )


def _is_reasonable(spec: InputSpec) -> bool:
    return all(math.prod(spec.shape(tensor)) <= _MOST_ELEMENTS for tensor in spec.tensors)
