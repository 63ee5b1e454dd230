"""Seeded inputs that are valid for a model."""

import dataclasses
import math
import re
from collections.abc import Sequence

import numpy as np

from shark.errors import UsageError
from shark.schema.inputs import InputSpec, TensorSpec
from shark.schema.tensors import Array, dtype_of, type_of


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
    specs, sizes = [], dict[str, tuple[int, ...]]()
    for name, element, shape in tensors:
        dims: list[int | str] = []
        for axis, dim in enumerate(shape):
            if not isinstance(dim, int):
                dim = re.sub(r"\W", "_", dim or (f"dim{axis}" if axis else "batch"))
                sizes.setdefault(dim, (64, 32) if axis else (1, 2))
            dims.append(dim)
        specs.append(TensorSpec(name, element, tuple(dims), mask="mask" in name.lower()))
    return InputSpec(tuple(specs), sizes)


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


def generate(spec: InputSpec, seed: int, step: int = 0) -> list[Array]:
    return [
        _values(tensor, spec.shape(tensor, step), seed, np.random.default_rng([seed, index]))
        for index, tensor in enumerate(spec.tensors)
    ]


def calibration_batch(spec: InputSpec) -> list[Array]:
    """Several seeded sets as one batch, for giving seeded weights a useful scale."""
    sets = [generate(spec, seed) for seed in range(100, 108)]
    return [np.concatenate(arrays) for arrays in zip(*sets, strict=True)]


def _values(spec: TensorSpec, shape: tuple[int, ...], seed: int, rng: np.random.Generator) -> Array:
    dtype = dtype_of(spec.type)
    values: Array | float | complex
    if spec.mask and shape:
        # The first sequence of the first set is full. All others end in padding.
        full = shape[-1]
        lengths = rng.integers(math.ceil(full / 2), max(full, 2), (*shape[:-1], 1))
        if seed == 0 and lengths.size:
            lengths.flat[0] = full
        values = np.arange(full) < lengths
    elif dtype.kind in "iub":
        narrow = dtype.itemsize == 1 and dtype.kind != "b"
        usual = (np.iinfo(dtype).min, np.iinfo(dtype).max) if narrow else (0, 9)
        low, high = spec.range or ((0, 1) if dtype.kind == "b" else usual)
        try:
            values = rng.integers(int(low), int(high), shape, dtype, endpoint=True)
        except ValueError as error:
            raise UsageError(f"inputs: {low}..{high} does not fit {spec.type}") from error
    elif spec.range:
        values = rng.uniform(*spec.range, shape)
    elif dtype.kind == "c":
        values = rng.standard_normal(shape) + 1j * rng.standard_normal(shape)
    else:
        values = rng.standard_normal(shape) + _structure(shape, rng)
    return np.asarray(values).astype(dtype)


def _structure(shape: tuple[int, ...], rng: np.random.Generator) -> Array | float:
    """Coarse patches for an image. To a network, any two images of pure noise look alike."""
    if len(shape) != 4 or not all(shape):
        return 0
    coarse = rng.standard_normal([shape[0], *(min(size, 4) for size in shape[1:])])
    cells = [np.arange(size) * few // size for size, few in zip(shape, coarse.shape, strict=True)]
    return coarse[np.ix_(*cells)]
