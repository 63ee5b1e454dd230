"""Telling a quantised value that rounds the other way from one that is wrong.

A value that lies halfway between two steps goes to either, by the last bit of the sum before it.
"""

import numpy as np

from shark.schema.tensors import Array

_LEAST_LEVELS = 8  # fewer, and floats may be a mask or a class
_SLACK = 0.05  # of a step, for the float arithmetic that turns steps into values


def one_step_off(actual: Array, golden: Array) -> int:
    """How many values are one quantisation step off. Zero if any is off by another amount."""
    if actual.shape != golden.shape or not (step := _step(golden)):
        return 0
    steps = np.abs(actual.astype(np.float64) - golden) / step
    off = ~(steps <= _SLACK)
    return int(off.sum()) if (np.abs(steps[off] - 1) <= _SLACK).all() else 0


def _step(golden: Array) -> float:
    """Wider integers are sums and indices, which are never rounded."""
    if golden.dtype.kind in "iu":
        return 1 if golden.dtype.itemsize <= 2 else 0
    if golden.dtype != np.float32:
        return 0
    levels = np.unique(golden[np.isfinite(golden)])
    dequantised = _LEAST_LEVELS <= len(levels) <= min(256, golden.size // 2)
    return float(np.diff(levels).min()) if dequantised else 0
