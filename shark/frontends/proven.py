"""The sizes that a traced program is right for.

Tracing follows one way through a model's Python, so its program holds only for the sizes that would
go the same way.
"""

import ast
import contextlib
import itertools
import operator
import re
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from shark.errors import StageError
from shark.frontends import reference, specs
from shark.frontends.inputs.draw import draw
from shark.frontends.model import Model
from shark.schema.entry import Signature
from shark.schema.inputs import InputSpec
from shark.schema.tensors import Array, widened

Sizes = Mapping[str, int]
Ranges = dict[str, tuple[int, int | None]]

_COMPARISONS: dict[type, Callable[[int, int], bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


@dataclass(frozen=True)
class Guard:
    """What a trace took for granted."""

    condition: str  # such as "n % 2 == 0"
    place: str = ""  # the model's own line that asked, unless the framework did


@dataclass(frozen=True)
class Trace:
    program: Any
    guards: Sequence[Guard]
    ranges: Ranges  # as far as the framework tells. The guards may narrow them
    # Runs the program, which may be wrong where a size is 1 though no guard says so. None if not.
    call: Callable[[Sequence[Array]], Sequence[Array]] | None


@dataclass(frozen=True)
class _Proof:
    ranges: Ranges
    conditions: Sequence[str]
    outcome: Trace | Exception


def holds(condition: str, sizes: Sizes) -> bool:
    """False too for a condition that is more than comparisons of arithmetic on these sizes."""

    def truth(node: ast.expr) -> bool:
        match node:
            case ast.BoolOp(op, parts):
                return (all if isinstance(op, ast.And) else any)(map(truth, parts))
            case ast.Compare(left, [op], [right]) if type(op) in _COMPARISONS:
                sides = (specs.evaluate_formula(ast.unparse(x), sizes) for x in (left, right))
                return _COMPARISONS[type(op)](*sides)
        return False

    try:
        return truth(ast.parse(condition, mode="eval").body)
    except (SyntaxError, ValueError, LookupError, ArithmeticError):
        return False


def why_outside(signature: Signature, shapes: Sequence[tuple[int, ...]]) -> str:
    """Why a program is not right for inputs of these shapes, or nothing if it is."""
    sizes: dict[str, int] = {}
    for position, (dims, shape) in enumerate(zip(signature.dims, shapes, strict=False)):
        pairs = list(zip(dims, shape, strict=False))
        if len(dims) != len(shape) or any(isinstance(x, int) and x != n for x, n in pairs):
            return f"input {position} must be [{','.join(map(str, dims))}]"
        for dim, size in pairs:
            if isinstance(dim, str) and sizes.setdefault(dim, size) != size:
                return f"{dim} is both {sizes[dim]} and {size}"
    for name, (low, high) in signature.ranges.items():
        if name in sizes and not low <= sizes[name] <= (high or sizes[name]):
            span = f"{low}..{high}" if high else f"{low} or more"
            return f"{name} is {sizes[name]}, and the program is right only for {span}"
    for name, formula in signature.formulas.items():
        with contextlib.suppress(KeyError):  # it follows from a dimension that no input has
            if sizes[name] != specs.evaluate_formula(formula, sizes):
                return f"the size {sizes[name]} must be {formula}"
    unmet = (
        x for x in signature.conditions if _names_in(x) <= sizes.keys() and not holds(x, sizes)
    )
    return next((f"the program is right only where {condition}" for condition in unmet), "")


def same_answers(wanted: Iterable[Array], found: Iterable[Array]) -> bool:
    """Whether two runs in one framework differ by no more than the order of their sums could."""
    for one, other in itertools.zip_longest(wanted, found):
        if one is None or other is None or one.shape != other.shape:
            return False
        share = 0 if one.dtype.kind in "iub" else 1e-4 if one.itemsize > 2 else 0.03
        largest = float(np.abs(widened(one)[np.isfinite(one)]).max(initial=0)) if share else 0
        if not np.allclose(
            widened(one), widened(other), rtol=0, atol=share * largest, equal_nan=True
        ):
            return False
    return True


def at_sizes(spec: InputSpec, sizes: Sizes) -> InputSpec:
    return specs.resized(spec, {name: (size,) for name, size in sizes.items()})


class TracedModel(Model):
    """A model whose dynamic program comes from a trace, which is made once."""

    _proof: tuple[InputSpec, _Proof] | None = None

    @abstractmethod
    def trace_dynamic(self) -> Trace:
        """With the widest ranges that the framework can prove, within the spec's."""

    def dynamic_program(self) -> Any:
        outcome = self._proven().outcome
        if isinstance(outcome, Exception):
            raise outcome
        return outcome.program

    def dynamic_ranges(self) -> Ranges:
        return self._proven().ranges

    def size_conditions(self) -> Sequence[str]:
        return self._proven().conditions

    def accepts_sizes(self, sizes: Sizes) -> bool:
        proof, every = self._proven(), at_sizes(self.spec, sizes).sizes_at(0)
        if every in _listed(self.spec):
            return True
        if not isinstance(proof.outcome, Trace):
            return False
        if 0 in every.values():  # frameworks prove nothing of an empty tensor
            return bool(proof.outcome.call and self._agrees(proof.outcome, every))
        return all(holds(condition, every) for condition in proof.conditions)

    def _proven(self) -> _Proof:
        if not self._proof or _shapes(self._proof[0]) != _shapes(self.spec):
            try:
                proof = self._prove(self.trace_dynamic())
            except Exception as error:  # it is the export's to raise
                listed: Ranges = {x: (min(y), max(y)) for x, y in self.spec.dynamic.items()}
                proof = _Proof(listed, (), error)
            self._proof = (self.spec, proof)
        return self._proof[1]

    def _prove(self, trace: Trace) -> _Proof:
        conditions = list(dict.fromkeys(guard.condition for guard in trace.guards))
        tried: dict[tuple[int, ...], bool | None] = {}

        def is_right(sizes: Sizes) -> bool | None:
            key = tuple(sizes.values())
            if key not in tried:
                tried[key] = self._agrees(trace, sizes)
            return tried[key]

        for sizes in _listed(self.spec):
            broken = [guard for guard in trace.guards if not holds(guard.condition, sizes)]
            if branch := next((guard for guard in broken if guard.place), None):
                raise _straddles(self.spec, sizes, branch)
            has_one = any(sizes[name] < 2 for name in self.spec.dynamic)
            if (broken or has_one) and is_right(sizes) is False:
                raise _straddles(self.spec, sizes, broken[0] if broken else None)
        conditions += _against_ones(self.spec, trace, is_right)
        ranges = {x: _ends(self.spec, x, ends, conditions) for x, ends in trace.ranges.items()}
        return _Proof(ranges, conditions, trace)

    def _agrees(self, trace: Trace, sizes: Sizes) -> bool | None:
        """Whether the program gives the model's answer. None if the model gives none."""
        if not trace.call:
            return all(holds(guard.condition, sizes) for guard in trace.guards)
        spec = at_sizes(self.spec, sizes)
        own = (x.inputs for x in self.examples if specs.fits(x.inputs, spec))
        inputs = next(own, None) if self.examples_only else None
        wanted = None
        try:
            with reference.catching_rejections():
                inputs = inputs or self.make_valid(draw(spec, 0))
                wanted = reference.answer(self, inputs)
                with self.keeping_state():
                    return same_answers(wanted.values(), trace.call(inputs))
        except reference.InputsRejected:
            return None if wanted is None else False


def _shapes(spec: InputSpec) -> tuple[Any, ...]:
    return [(x.type, x.dims) for x in spec.tensors], spec.sizes, spec.ranges


def _listed(spec: InputSpec) -> list[dict[str, int]]:
    return [spec.sizes_at(step) for step in range(spec.dynamic_steps)]


def _against_ones(
    spec: InputSpec, trace: Trace, is_right: Callable[[Sizes], bool | None]
) -> list[str]:
    """Conditions that rule out a size of 1 where the program is wrong: alone, or with others."""
    if not trace.call:
        return []
    usual = min(_listed(spec), key=lambda sizes: sum(sizes.values()))
    usual |= {x: max(2, *sizes) for x, sizes in spec.dynamic.items() if usual[x] < 2}

    def may_be_one(*names: str) -> bool:
        sizes = at_sizes(spec, usual | dict.fromkeys(names, 1)).sizes_at(0)
        return all(holds(x.condition, sizes) for x in trace.guards) and bool(is_right(sizes))

    free = [name for name, (low, _) in trace.ranges.items() if low < 2]
    alone = [name for name in free if may_be_one(name)]
    groups = [*itertools.combinations(alone, 2), *([tuple(alone)] if len(alone) > 2 else [])]
    refused = [group for group in groups if not may_be_one(*group)]
    refused += [(name,) for name in free if name not in alone]
    refused += [(name,) for name in spec.dynamic if name in spec.formulas]
    return [" or ".join(f"{name} > 1" for name in group) for group in refused]


def _ends(
    spec: InputSpec, name: str, ends: tuple[int, int | None], conditions: Sequence[str]
) -> tuple[int, int | None]:
    """Moved inwards until they meet the conditions on this dimension alone."""
    own = [x for x in conditions if _names_in(x) == {name}]
    least, most = min(spec.sizes[name]), max(spec.sizes[name])

    def first(sizes: range, listed: int) -> int:
        return next((n for n in sizes if all(holds(x, {name: n}) for x in own)), listed)

    low, high = ends
    return first(range(low, least), least), high and first(range(high, most, -1)[:4096], most)


def _names_in(condition: str) -> set[str]:
    """Those of dimensions."""
    return set(re.findall(r"\b(?!or\b|and\b)[^\W\d]\w*\b(?!\()", condition))


def _straddles(spec: InputSpec, sizes: Sizes, guard: Guard | None) -> StageError:
    said = " ".join(f"{name}={sizes[name]}" for name in spec.dynamic)
    if not guard:
        problem = "the model does something else where a size is 1, as squeeze() or `n == 1` would"
    elif guard.place:
        problem = f"{guard.place} branches on a size, and the export holds where {guard.condition}"
    else:
        problem = f"the export holds only where {guard.condition}"
    return StageError(
        f"one dynamic program cannot take {said} and the other sizes: {problem}; "
        "in `inputs`, give sizes that all go one way"
    )
