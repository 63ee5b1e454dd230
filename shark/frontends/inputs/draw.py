"""One input set from a spec: seeded values, under the rules that a range cannot state."""

import dataclasses
import math
from collections.abc import Mapping

import numpy as np

from shark.frontends import formulas, seeding
from shark.schema.inputs import InputSpec, TensorSpec
from shark.schema.tensors import Array


def draw(spec: InputSpec, seed: int, step: int = 0) -> list[Array]:
    sizes = formulas.sizes_at(spec, step)
    tensors = tuple(settled(tensor, sizes) for tensor in spec.tensors)
    arrays = seeding.generate(dataclasses.replace(spec, tensors=tensors), seed, step)
    return [
        _ruled(tensor, array, seed, np.random.default_rng([seed, index]))
        for index, (tensor, array) in enumerate(zip(tensors, arrays, strict=True))
    ]


def settled(tensor: TensorSpec, sizes: Mapping[str, int]) -> TensorSpec:
    """The tensor with numbers in place of what depends on dimensions."""
    values = tuple(formulas.evaluate(x, sizes) if isinstance(x, str) else x for x in tensor.values)
    tensor = dataclasses.replace(tensor, values=values)
    if not tensor.range or not tensor.at_most:
        return tensor
    low, high = tensor.range
    high = min(high, *(formulas.evaluate(formula, sizes) for formula in tensor.at_most))
    return dataclasses.replace(tensor, range=(low, max(low, high)), at_most=())


def _ruled(tensor: TensorSpec, array: Array, seed: int, rng: np.random.Generator) -> Array:
    if tensor.values:
        return np.resize(tensor.values, array.shape).astype(array.dtype)
    if tensor.type == "i1" and array.size == 1 and not tensor.has_values:
        return np.full_like(array, seed % 2 == 0)  # a switch is tried both ways
    if not tensor.range or array.size < 2:
        return array
    if tensor.distinct is not None:
        array = _distinct(tensor, array.shape, rng).astype(array.dtype)
    if tensor.ascending:
        array = np.sort(array)
        array[..., 0], array[..., -1] = tensor.range
    return array


def _distinct(tensor: TensorSpec, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """All different if there are enough values, and otherwise different along one axis."""
    assert tensor.range and tensor.distinct is not None
    low, high = map(int, tensor.range)
    count, wanted = high - low + 1, shape[tensor.distinct]
    if math.prod(shape) <= count:
        return low + rng.choice(count, shape, replace=False)
    if wanted > count:
        raise ValueError(f"{tensor.name} needs {wanted} different values, and has {count}")
    places: Array = np.indices(shape).sum(axis=0) % count
    return low + rng.permutation(count)[places]
