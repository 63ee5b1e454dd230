"""A model's inputs, as the model, its examples and its row describe them.

A dimension may be a formula of others, such as `past_length + length`. An example that comes with
a model is used, or the model is refused.
"""

import ast
import contextlib
import dataclasses
import math
import operator
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from shark.errors import UsageError
from shark.frontends.model import Dims, Example
from shark.schema.inputs import InputSpec, TensorSpec
from shark.schema.tensors import Array, describe, type_of

_BATCH, _OTHER = (1, 2), (64, 32)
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


def complete(model: InputSpec, row: InputSpec) -> InputSpec:
    """The model's own account of its inputs, overridden by the row's."""
    known = {tensor.name: tensor for tensor in model.tensors}
    for tensor in row.tensors:
        if model.tensors and tensor.name not in known:
            raise UsageError(f"inputs: the model has no {tensor.name!r}; it has {', '.join(known)}")
        if (own := known.get(tensor.name)) and not tensor.has_values:
            tensor = dataclasses.replace(own, type=tensor.type, dims=tensor.dims)
        known[tensor.name] = tensor
    if not known:
        raise UsageError("the model's inputs are unknown: describe them, as in x:f32[1,3,224,224]")
    used = [dim for tensor in known.values() for dim in tensor.dims if isinstance(dim, str)]
    derived = {name: x for name, x in model.formulas.items() if name in used}
    used += [name for formula in derived.values() for name in _formula_operands(formula)]
    for name in row.sizes.keys() - used:
        named = ", ".join(dict.fromkeys(used)) or "none"
        raise UsageError(f"inputs: no tensor has the dimension {name!r}; named ones: {named}")
    sizes = {name: model.sizes.get(name, _BATCH) for name in used}
    derived = {name: formula for name, formula in derived.items() if name not in row.sizes}
    ranges = {x: model.ranges[x] for x in sizes if x in model.ranges and x not in row.sizes}
    for name, formula in derived.items():  # it is free only if what it follows from is
        if not any(x in ranges or x in row.ranges for x in _formula_operands(formula)):
            ranges.pop(name, None)
    given = {x: _with_second(y, row.ranges.get(x)) for x, y in row.sizes.items()}
    spec = InputSpec(tuple(known.values()), sizes, derived, {**ranges, **row.ranges})
    return resized(spec, given)


def _with_second(sizes: tuple[int, ...], span: tuple[int, int | None] | None) -> tuple[int, ...]:
    """A dimension with a range has two typical sizes."""
    if not span or len(sizes) > 1:
        return sizes
    [first], (low, high) = sizes, span
    others = (first // 2 if first >= 4 else first + 1, 2 * first, first + 1, first - 1)
    return first, next(x for x in others if low <= x and (high is None or x <= high))


def share_out(row: InputSpec, models: Sequence[InputSpec]) -> list[InputSpec]:
    """What a row says of each of a model's functions."""
    if len(models) == 1:
        return [row]
    everything = tuple(tensor for model in models for tensor in model.tensors)
    shares = []
    for model in models:
        names = {tensor.name for tensor in model.tensors}
        tensors = tuple(tensor for tensor in row.tensors if tensor.name in names)
        dims = complete(model, InputSpec(tensors)).sizes
        sizes = {x: row.sizes[x] for x in row.sizes if x in dims}
        ranges = {x: row.ranges[x] for x in row.ranges if x in dims}
        shares.append(InputSpec(tensors, sizes, ranges=ranges))
    # What no function has is refused, as for a model of one function.
    taken = {name for share in shares for name in share.sizes}
    complete(
        InputSpec(everything),
        InputSpec(row.tensors, {x: row.sizes[x] for x in row.sizes if x not in taken}),
    )
    return shares


def dim_name(text: str) -> str:
    """As a row would write it."""
    name = re.sub(r"\W", "_", text)
    return f"_{name}" if name[0].isdigit() else name


def declared(tensors: Sequence[tuple[str, str, Dims]]) -> InputSpec:
    """A spec from (name, type, dimensions), where None is a dynamic dimension with no name."""
    described, sizes, derived = [], dict[str, tuple[int, ...]](), {}
    implied: dict[str, tuple[int, ...]] = {}
    for name, element, shape in tensors:
        dims: list[int | str] = []
        for axis, dim in enumerate(shape):
            if isinstance(dim, int) or re.fullmatch("[0-9]+", dim or ""):
                dims.append(int(dim or 0))
                continue
            text = dim if dim and re.search(r"[^\W\d]", dim) else f"dim{axis}" if axis else "batch"
            dims.append(dim_name(text))
            sizes.setdefault(dim_name(text), _OTHER if axis else _BATCH)
            for operand in _formula_operands(text):
                derived[dim_name(text)] = text
                implied.setdefault(operand, _OTHER if axis else _BATCH)
        described.append(TensorSpec(name, element, tuple(dims), mask="mask" in name.lower()))
    sizes = {**implied, **sizes}
    return resized(InputSpec(tuple(described), sizes, derived, dict.fromkeys(sizes, (1, None))), {})


def like(name: str, example: Array) -> TensorSpec:
    """A spec whose values stay within an example's."""
    spec = TensorSpec(name, type_of(example), example.shape)
    if "mask" in name.lower() and example.ndim and np.isin(example, (0, 1)).all():
        return dataclasses.replace(spec, mask=True)
    if not example.size or example.dtype.kind == "c" or not np.isfinite(example).all():
        return spec
    low, high = example.min().item(), example.max().item()
    if low == high:  # zeros or ones: only the shape was meant
        return dataclasses.replace(spec, range=(min(low, 0), max(high, 1)))
    if example.dtype.kind in "iu":  # places to write to, or the offsets of segments
        if len(np.unique(example)) == example.size:
            spec = dataclasses.replace(spec, distinct=0)
        if example.ndim == 1 and (example[:-1] <= example[1:]).all():
            spec = dataclasses.replace(spec, ascending=True)
    return dataclasses.replace(spec, range=(low, high))


def evaluate_formula(formula: str, sizes: Mapping[str, int]) -> int:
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


def _formula_operands(text: str) -> list[str]:
    """The dimensions that a formula is made of. A plain name, or a label, has none."""
    with contextlib.suppress(SyntaxError, ValueError, TypeError, ArithmeticError):
        found = (x.id for x in ast.walk(ast.parse(text, mode="eval")) if isinstance(x, ast.Name))
        names = [name for name in dict.fromkeys(found) if name.lower() not in _FUNCTIONS]
        evaluate_formula(text, {name: 64 + index for index, name in enumerate(names)})
        return [name for name in names if name != text]
    return []


def resized(spec: InputSpec, sizes: Mapping[str, tuple[int, ...]]) -> InputSpec:
    """The spec with these sizes, and with the dimensions that follow from them."""
    spec = dataclasses.replace(spec, sizes={**spec.sizes, **sizes})
    steps = range(max(map(len, spec.sizes.values()), default=1))
    derived = {
        name: tuple(evaluate_formula(formula, spec.sizes_at(step)) for step in steps)
        for name, formula in spec.formulas.items()
    }
    return dataclasses.replace(spec, sizes={**spec.sizes, **derived})


def examples_of(given: Sequence[Any], spec: InputSpec) -> list[Example]:
    """One example from arrays in the model's order, or from one mapping by the inputs' names."""
    names = [tensor.name for tensor in spec.tensors]
    if len(given) == 1 and isinstance(given[0], Mapping):
        if set(given[0]) != set(names):
            has = ", ".join(map(str, given[0]))
            raise UsageError(f"the example inputs are {has}, and the model's {', '.join(names)}")
        given = [given[0][name] for name in names]
    if given and len(given) != len(names):
        raise UsageError(f"the model has {len(names)} inputs, not {len(given)}")
    return [Example([np.asarray(each) for each in given])] if given else []


def spec_of_examples(examples: Sequence[Example], declared: InputSpec) -> InputSpec:
    """The spec of just these examples, with the model's own names for their dimensions."""
    tensors, sizes = [], dict[str, tuple[int, ...]]()
    for index, tensor in enumerate(declared.tensors):
        arrays = [example.inputs[index] for example in examples]
        dims: list[int | str] = []
        for axis, seen in enumerate(zip(*(array.shape for array in arrays), strict=True)):
            own = tensor.dims[axis] if axis < len(tensor.dims) else None
            if not isinstance(own, str) and len(set(seen)) == 1:
                dims.append(seen[0])
                continue
            alike = (name for name in sizes if sizes[name] == seen)
            name = own if isinstance(own, str) else next(alike, f"dim{axis}")
            if sizes.setdefault(name, seen) != seen:
                name = f"{name}_{index}"
                sizes[name] = seen
            dims.append(name)
        if not tensor.has_values and arrays[0].dtype.kind in "iu":
            tensor = like(tensor.name, arrays[0])
        tensors.append(dataclasses.replace(tensor, dims=tuple(dims)))
    ranges = {name: declared.ranges[name] for name in sizes if name in declared.ranges}
    return InputSpec(tuple(tensors), sizes, ranges=ranges)


def sizes_of(example: Example, spec: InputSpec) -> dict[str, int]:
    """The size that an example gives each named dimension."""
    sizes: dict[str, int] = {}
    for tensor, array in zip(spec.tensors, example.inputs, strict=True):
        pairs = zip(tensor.dims, array.shape, strict=False)
        wanted = [sizes.setdefault(dim, n) if isinstance(dim, str) else dim for dim, n in pairs]
        same_kind = type_of(array) == tensor.type and array.ndim == len(tensor.dims)
        if not same_kind or tuple(wanted) != array.shape:
            raise UsageError(
                f"the model's own input {tensor.name} is {describe_arrays([array])}, which does "
                f"not fit {describe(tensor.type, tensor.dims)} in `inputs`: make the two agree"
            )
    return sizes


def sized_by(example: Example, spec: InputSpec, kept: Collection[str]) -> InputSpec:
    """The spec with an example's sizes as its first, except for the dimensions in `kept`."""
    sizes = {}
    for name, size in sizes_of(example, spec).items():
        if name not in kept and size != spec.sizes[name][0]:
            others = [other for other in spec.sizes[name] if other != size]
            sizes[name] = (size, others[-1]) if len(spec.sizes[name]) > 1 else (size,)
    return resized(spec, sizes)


def with_room_for(example: Example, spec: InputSpec) -> InputSpec:
    """The spec with the example's sizes among its own."""
    steps = range(max(map(len, spec.sizes.values()), default=1))
    if any(fits(example.inputs, spec, step) for step in steps):
        return spec
    added = {**spec.sizes_at(0), **sizes_of(example, spec)}
    columns = [*(spec.sizes_at(step) for step in steps), added]
    return dataclasses.replace(spec, sizes={x: tuple(each[x] for each in columns) for x in added})


def fits(inputs: Sequence[Array], spec: InputSpec, step: int = 0) -> bool:
    wanted = [(tensor.type, spec.shape(tensor, step)) for tensor in spec.tensors]
    return [(type_of(array), array.shape) for array in inputs] == wanted


def describe_arrays(arrays: Sequence[Array]) -> str:
    return ", ".join(describe(type_of(array), array.shape) for array in arrays)
