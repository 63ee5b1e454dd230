"""When a part of a model shows the model's mismatch, and not some lesser difference.

A row's tolerance is for the model's outputs, and says nothing of the values inside it. Those are
held to the original error instead, as a share of the largest value.
"""

import math
from dataclasses import dataclass

import numpy as np

from shark.schema import tensors
from shark.schema.result import Accuracy
from shark.schema.row import Tolerance
from shark.schema.tensors import Array
from shark.verify.compare import accuracy_of

# Later layers can enlarge an error, so a part counts with one that is this many times smaller.
_MILDER = 32
# Two right builds can differ by this share, through the order of their sums alone.
_ROUNDING = {"f64": 2**-46, "f32": 2**-18, "cf32": 2**-18, "f16": 2**-9, "bf16": 2**-6}


@dataclass(frozen=True)
class Severity:
    share: float  # the original's largest error over its largest value, and at most 1
    finite: bool  # the original had no NaN or infinity that its golden lacks

    def atol(self, golden: Array) -> float:
        rounding = _ROUNDING.get(tensors.type_of(golden), 0)
        share = min(max(self.share / _MILDER, rounding), self.share / 2)
        return float(f"{share * _peak(golden):.2g}")

    def shown_by(self, actual: Array, golden: Array, atol: float) -> bool:
        if (actual.shape, actual.dtype) != (golden.shape, golden.dtype):
            return False
        found = accuracy_of(actual, golden, Tolerance(0, atol))
        # As for a mark, a NaN where there was a number is another failure.
        return not found.passed and not (self.finite and found.max_error is None)


def severity_of(wrong: Accuracy, golden: Array) -> Severity:
    error, peak = wrong.max_error, _peak(golden)
    share = min(1.0, error / peak) if error is not None and peak else 1.0
    return Severity(share, finite=error is not None)


def has_nan(array: Array) -> bool:
    return any(np.isnan(tensors.widened(block)).any() for (block,) in tensors.blocks(array))


def _peak(golden: Array) -> float:
    """Its largest finite magnitude."""
    peak = 0.0
    for (block,) in tensors.blocks(golden):
        sizes = np.abs(block.astype(np.complex128 if block.dtype.kind == "c" else np.float64))
        peak = max(peak, float(sizes[sizes < math.inf].max(initial=0)))
    return peak
