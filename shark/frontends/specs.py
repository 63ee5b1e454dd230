"""A model's inputs, as the model, its examples and its row describe them."""

import dataclasses
import re
from collections.abc import Sequence

import numpy as np

from shark.errors import UsageError
from shark.schema.inputs import InputSpec, TensorSpec
from shark.schema.tensors import Array, type_of


def complete(model: InputSpec, row: InputSpec) -> InputSpec:
    """The model's own account of its inputs, overridden by the row's."""
    known = {tensor.name: tensor for tensor in model.tensors}
    for tensor in row.tensors:
        if model.tensors and tensor.name not in known:
            raise UsageError(f"inputs: the model has no {tensor.name!r}; it has {', '.join(known)}")
        if (own := known.get(tensor.name)) and not tensor.range and not tensor.mask:
            tensor = dataclasses.replace(tensor, range=own.range, mask=own.mask)
        known[tensor.name] = tensor
    if not known:
        raise UsageError("the model's inputs are unknown: describe them, as in x:f32[1,3,224,224]")
    used = [dim for tensor in known.values() for dim in tensor.dims if isinstance(dim, str)]
    for name in row.sizes.keys() - used:
        named = ", ".join(dict.fromkeys(used)) or "none"
        raise UsageError(f"inputs: no tensor has the dimension {name!r}; named ones: {named}")
    sizes = {**model.sizes, **row.sizes}
    return InputSpec(tuple(known.values()), {name: sizes.get(name, (1, 2)) for name in used})


def declared(tensors: Sequence[tuple[str, str, Sequence[int | str | None]]]) -> InputSpec:
    """A spec from (name, type, dimensions), where None is a dynamic dimension with no name."""
    described, sizes = [], dict[str, tuple[int, ...]]()
    for name, element, shape in tensors:
        dims: list[int | str] = []
        for axis, dim in enumerate(shape):
            if not isinstance(dim, int):
                dim = re.sub(r"\W", "_", dim or (f"dim{axis}" if axis else "batch"))
                sizes.setdefault(dim, (64, 32) if axis else (1, 2))
            dims.append(dim)
        described.append(TensorSpec(name, element, tuple(dims), mask="mask" in name.lower()))
    return InputSpec(tuple(described), sizes)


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
    return dataclasses.replace(spec, range=(low, high))
