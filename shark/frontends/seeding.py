"""Seeded inputs that are valid for a model."""

import math

import numpy as np

from shark.errors import UsageError
from shark.schema.inputs import InputSpec, TensorSpec
from shark.schema.tensors import Array, dtype_of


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
