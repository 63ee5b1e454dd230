"""The inputs that come with a model. Each is used, or the model is refused."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from shark.errors import UsageError
from shark.frontends import formulas, specs
from shark.frontends.model import Example
from shark.schema.inputs import InputSpec
from shark.schema.tensors import Array, describe, type_of


def in_order(given: Sequence[Any], spec: InputSpec) -> list[Example]:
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


def spec_of(examples: Sequence[Example], declared: InputSpec) -> InputSpec:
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
            tensor = specs.like(tensor.name, arrays[0])
        tensors.append(dataclasses.replace(tensor, dims=tuple(dims)))
    return InputSpec(tuple(tensors), sizes)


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
    return formulas.resized(spec, sizes)


def with_room_for(example: Example, spec: InputSpec) -> InputSpec:
    """The spec with the example's sizes among its own."""
    steps = range(max(map(len, spec.sizes.values()), default=1))
    if any(fits(example.inputs, spec, step) for step in steps):
        return spec
    added = {**formulas.sizes_at(spec, 0), **sizes_of(example, spec)}
    columns = [*(formulas.sizes_at(spec, step) for step in steps), added]
    return dataclasses.replace(spec, sizes={x: tuple(each[x] for each in columns) for x in added})


def fits(inputs: Sequence[Array], spec: InputSpec, step: int = 0) -> bool:
    wanted = [(tensor.type, spec.shape(tensor, step)) for tensor in spec.tensors]
    return [(type_of(array), array.shape) for array in inputs] == wanted


def describe_arrays(arrays: Sequence[Array]) -> str:
    return ", ".join(describe(type_of(array), array.shape) for array in arrays)
