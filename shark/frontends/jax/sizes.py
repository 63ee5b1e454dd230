"""The widest ranges of sizes that JAX can trace a function for, and what the trace assumes."""

import ast
import contextlib
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import jax
from jax.errors import InconclusiveDimensionOperation

from shark.errors import StageError
from shark.frontends.proven import Guard, Ranges
from shark.schema.inputs import InputSpec
from shark.schema.tensors import dtype_of
from shark.text import first_line

_NO_END = 2**31 - 1  # JAX's sizes have 32 bits
_OPERATORS = {"mod": ast.Mod(), "floordiv": ast.FloorDiv()}


def signature(spec: InputSpec, ranges: Ranges) -> list[Any]:
    """The dimensions in `ranges` are symbols, and the others have their first size."""
    limits = [f"{name} >= {low}" for name, (low, _) in ranges.items()]
    limits += [f"{name} <= {high}" for name, (_, high) in ranges.items() if high]
    symbols = jax.export.symbolic_shape(",".join(ranges), constraints=limits) if ranges else ()
    sizes = dict(zip(ranges, symbols, strict=True))
    return [
        jax.ShapeDtypeStruct(
            [sizes.get(str(d), n) for d, n in zip(x.dims, spec.shape(x), strict=True)],
            dtype_of(x.type),
        )
        for x in spec.tensors
    ]


def widest(function: Callable[..., Any], spec: InputSpec) -> Ranges:
    """JAX refuses a comparison that the ranges do not decide, so each end is found by trying."""

    def trace(ranges: Ranges) -> None:
        jax.eval_shape(lambda *inputs: function(*inputs), *signature(spec, ranges))

    def traces(ranges: Ranges) -> bool:
        try:
            trace(ranges)
        except (InconclusiveDimensionOperation, ValueError, TypeError, IndexError, AssertionError):
            return False
        return True

    wanted = {name: spec.ranges.get(name, (1, None)) for name in spec.dynamic}
    wanted = {name: (max(low, 1), high) for name, (low, high) in wanted.items()}
    if traces(wanted):
        return wanted
    found: Ranges = {name: (max(1, min(x)), max(x)) for name, x in spec.dynamic.items()}
    try:
        trace(found)
    except InconclusiveDimensionOperation as error:
        raise StageError(
            f"one dynamic program cannot take all of these sizes: {first_line(error)} "
            "In `inputs`, give sizes that all go one way"
        ) from error
    for name, (low, high) in wanted.items():
        least, most = max(1, min(spec.sizes[name])), max(spec.sizes[name])
        low = _furthest(least, low, lambda n: traces(found | {name: (n, most)}))  # noqa: B023
        if not traces(found | {name: (low, high)}):
            limit = high or _NO_END
            high = _furthest(most, limit, lambda n: traces(found | {name: (low, n)}))  # noqa: B023
        found[name] = (low, high)
    return found


def _furthest(good: int, goal: int, works: Callable[[int], bool]) -> int:
    """The number nearest to `goal` that works, by bisection."""
    if good == goal or works(goal):
        return goal
    while abs(goal - good) > 1:
        middle = (good + goal) // 2
        good, goal = (middle, goal) if works(middle) else (good, middle)
    return good


@contextlib.contextmanager
def noting_guards() -> Iterator[Sequence[Guard]]:
    """JAX takes `n == 7` or `n % 2 == 0` for false, and says nothing. These are noted."""
    kind: Any = type(jax.export.symbolic_shape("n")[0])
    own, home, guards = kind.__eq__, Path(jax.__file__).parent, []

    def equal(size: Any, other: Any) -> bool:
        is_equal, frame = bool(own(size, other)), sys._getframe(1)
        if frame.f_code.co_name == "__ne__":
            frame = frame.f_back or frame
        file = Path(frame.f_code.co_filename)
        is_models = not file.is_relative_to(home) and not file.name.startswith("<")
        same_trace = isinstance(other, kind) and other.scope is size.scope
        if is_models and not is_equal and (same_trace or isinstance(other, int)):
            condition = f"{_formula(size)} != {_formula(other)}"
            guards.append(Guard(condition, f"{file.name}:{frame.f_lineno}"))
        return is_equal

    with mock.patch.object(kind, "__eq__", equal):
        yield guards


class _AsArithmetic(ast.NodeTransformer):
    def visit_Call(self, node: Any) -> Any:
        self.generic_visit(node)
        operator = _OPERATORS.get(node.func.id)
        return ast.BinOp(node.args[0], operator, node.args[1]) if operator else node


def _formula(size: Any) -> str:
    """JAX writes mod(n, 2) and n^2."""
    text = re.sub(r"(\w+)\^(\d+)", lambda x: "*".join([x[1]] * int(x[2])), str(size))
    return ast.unparse(_AsArithmetic().visit(ast.parse(text, mode="eval")))
