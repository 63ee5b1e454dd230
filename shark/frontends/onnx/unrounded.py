"""ONNX's quantised operators without their rounding, for a model that has no float original.

A quantised value is a number of steps. Here that stays a float, so the weights are as coarse as
they were stored, and the activations are exact. The evaluator finds each operator by its name.
"""

from typing import Any

import numpy as np
from onnx.reference.op_run import OpRun
from onnx.reference.ops.op_conv import Conv

from shark.schema.tensors import Array


def _spread(parameter: Array | None, x: Array, axis: int, block_size: int = 0) -> Array:
    """A scale or a zero point, in a shape that broadcasts over `x`."""
    values = np.asarray(0 if parameter is None else parameter).astype(np.float64)
    if block_size and values.ndim:
        return values.repeat(block_size, axis).take(range(x.shape[axis]), axis)
    if values.ndim == 1 and values.size > 1:
        return values.reshape([-1 if n == axis % x.ndim else 1 for n in range(x.ndim)])
    return values


def _centred(x: Array, zero: Array | None, axis: int, block_size: int = 0) -> Array:
    return np.asarray(x.astype(np.float64) - _spread(zero, x, axis, block_size))


def _saturated(steps: Array, zero: Array | None) -> Array:
    """Clipping is part of the model: quantisers fold a ReLU into it."""
    limits = np.iinfo(np.uint8 if zero is None else zero.dtype)
    return np.asarray(np.clip(steps, limits.min, limits.max))


class QuantizeLinear(OpRun):
    def _run(self, x: Array, scale: Array, zero: Array | None = None, **given: Any) -> tuple[Array]:
        where = given.get("axis", 1), given.get("block_size", 0)
        return (_saturated(x / _spread(scale, x, *where) + _spread(zero, x, *where), zero),)


class DequantizeLinear(OpRun):
    def _run(self, x: Array, scale: Array, zero: Array | None = None, **given: Any) -> tuple[Array]:
        where = given.get("axis", 1), given.get("block_size", 0)
        return (np.asarray(_centred(x, zero, *where) * _spread(scale, x, *where)),)


class DynamicQuantizeLinear(OpRun):
    def _run(self, x: Array) -> tuple[Array, Array, Array]:
        return x, np.array(1.0), np.array(0, np.uint8)


class MatMulInteger(OpRun):
    def _run(
        self, a: Array, b: Array, a_zero: Array | None = None, b_zero: Array | None = None
    ) -> tuple[Array]:
        return (_centred(a, a_zero, -2) @ _centred(b, b_zero, -1),)


class ConvInteger(Conv):
    def _run(
        self,
        x: Array,
        w: Array,
        x_zero: Array | None = None,
        w_zero: Array | None = None,
        **given: Any,
    ) -> tuple[Array]:
        [y] = super()._run(_centred(x, x_zero, 1), _centred(w, w_zero, 0), None, **given)
        return (y,)


OPERATORS = [QuantizeLinear, DequantizeLinear, DynamicQuantizeLinear, MatMulInteger, ConvInteger]
UNROUNDED = {operator.__name__ for operator in OPERATORS}
