"""atol=auto: IREE may be a few times as far from a wide reference as the framework itself is.

The distance between IREE and the framework at a narrow type tells little: both round, and each in
its own places. Their distances from the same model in f64 tell lost accuracy from rounding.
"""

import dataclasses
import functools
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from shark.errors import StageError
from shark.schema import tensors
from shark.schema.entry import InputSet, Tensor
from shark.schema.result import Accuracy
from shark.schema.row import Tolerance
from shark.verify.compare import Expected, accuracy_of

# How many times the framework's error is allowed: over the whole output, and at its worst element.
OVERALL, WORST = 3, 4

# The framework's error is taken to be at least this share of the output, since it can be lucky. For
# narrow types that is one rounding. f32 and f64 get eight: that much comes of the order of a sum.
_LEAST_ERROR = {"f16": 2**-11, "bf16": 2**-8, "f32": 2**-21, "cf32": 2**-21, "f64": 2**-50}


@dataclass(frozen=True)
class _Rounding:
    """The framework's answer against the reference, for one output of one input set."""

    accuracy: Accuracy
    peak: float  # the reference's largest finite value

    @property
    def overall(self) -> float:
        """As a share of the reference's root mean square."""
        return 0 if self.accuracy.snr_db is None else 10 ** (-self.accuracy.snr_db / 20)

    @property
    def worst(self) -> float:
        """As a share of `peak`."""
        return (self.accuracy.max_error or 0) / self.peak if self.peak else 0


def expected(
    folder: Path, each: InputSet, index: int, alike: Sequence[InputSet], gates: Tolerance
) -> Expected:
    """For one golden of a set. `alike` is every set of its function, and `gates` the row's own."""
    golden, reference = each.goldens[index], each.references[index]
    own = _rounding(folder, golden, reference)
    if own.accuracy.max_error is None:
        raise StageError(
            f'the framework itself gives a NaN or an infinity for "{golden.name}" '
            f"at {golden.type}, where the reference has a number",
            "setup",
            advice=["the model does not fit this type: use another dtype"],
        )
    # A few values give a rough measure, so the other sets vouch for one that rounded well.
    pooled = [_rounding(folder, x.goldens[index], x.references[index]) for x in alike]
    least = _LEAST_ERROR.get(golden.type, 0)
    overall = max(own.overall, statistics.fmean(x.overall for x in pooled), least / 2)
    worst = max(own.worst, statistics.fmean(x.worst for x in pooled), least)
    min_snr = -20 * math.log10(OVERALL * overall) if overall and own.peak else None
    tolerance = dataclasses.replace(
        gates,
        atol=max(WORST * worst * own.peak, WORST * own.accuracy.max_error),
        min_snr=max((x for x in (min_snr, gates.min_snr) if x is not None), default=None),
    )
    wide = tensors.load(folder, reference)
    position = each.positions[index]
    return Expected(
        golden.name, wide, tolerance, position, golden.type, reference.file, own.accuracy
    )


@functools.lru_cache(maxsize=1024)
def _rounding(folder: Path, golden: Tensor, reference: Tensor) -> _Rounding:
    own, wide = tensors.load(folder, golden), tensors.load(folder, reference)
    sizes = (np.abs(block[np.isfinite(block)]) for (block,) in tensors.blocks(wide))
    peak = max((float(each.max(initial=0)) for each in sizes), default=0)
    return _Rounding(accuracy_of(own, wide, Tolerance(0, 0)), peak)
