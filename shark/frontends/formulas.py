"""Dimensions that are arithmetic on others, such as `past_length + length`."""

import ast
import contextlib
import dataclasses
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

from shark.schema.inputs import InputSpec

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "floor": math.floor,
    "ceil": math.ceil,
    "ceiling": math.ceil,
    "max": max,
    "min": min,
}


def evaluate(formula: str, sizes: Mapping[str, int]) -> int:
    """The text comes from a model's file, so it is never given to `eval` or to SymPy."""

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Constant(int(number)):
                return number
            case ast.Name(name):
                return sizes[name]
            case ast.UnaryOp(ast.USub(), operand):
                return -value(operand)
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](value(left), value(right))
            case ast.Call(ast.Name(name), arguments) if name.lower() in _FUNCTIONS:
                return _FUNCTIONS[name.lower()](*map(value, arguments))
        raise ValueError(f"{formula!r} is not arithmetic on dimensions")

    return sizes[formula] if formula in sizes else int(value(ast.parse(formula, mode="eval").body))


def operands(text: str) -> list[str]:
    """The dimensions that a formula is made of. A plain name, or a label, has none."""
    with contextlib.suppress(SyntaxError, ValueError, TypeError, ArithmeticError):
        found = (x.id for x in ast.walk(ast.parse(text, mode="eval")) if isinstance(x, ast.Name))
        names = [name for name in dict.fromkeys(found) if name.lower() not in _FUNCTIONS]
        evaluate(text, {name: 64 + index for index, name in enumerate(names)})
        return [name for name in names if name != text]
    return []


def sizes_at(spec: InputSpec, step: int) -> dict[str, int]:
    return {name: sizes[step % len(sizes)] for name, sizes in spec.sizes.items()}


def resized(spec: InputSpec, sizes: Mapping[str, tuple[int, ...]]) -> InputSpec:
    """The spec with these sizes, and with the dimensions that follow from them."""
    spec = dataclasses.replace(spec, sizes={**spec.sizes, **sizes})
    steps = range(max(map(len, spec.sizes.values()), default=1))
    derived = {
        name: tuple(evaluate(formula, sizes_at(spec, step)) for step in steps)
        for name, formula in spec.formulas.items()
    }
    return dataclasses.replace(spec, sizes={**spec.sizes, **derived})
