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
# docs/figures.md has the measurements behind these numbers.
OVERALL, WORST = 3, 4
# An output with fewer values than this can be near zero, or round well, by chance.
_FEW = 16

# The framework's error is taken to be at least this share of the output, since it can be lucky. For
# narrow types that is one rounding. f32 and f64 get eight: that much comes of the order of a sum.
_LEAST_ERROR = {"f16": 2**-11, "bf16": 2**-8, "f32": 2**-21, "cf32": 2**-21, "f64": 2**-50}


@dataclass(frozen=True)
class _Rounding:
    """The framework's answer against the reference, for one output of one input set."""

    accuracy: Accuracy
    peak: float  # the reference's largest finite value
    scale: float  # its root mean square

    @property
    def overall(self) -> float:
        """As a share of `scale`."""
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
    pooled = [_rounding(folder, x.goldens[index], x.references[index]) for x in alike]
    overall, worst = _errors(own, pooled, _LEAST_ERROR.get(golden.type, 0))
    # A few values are a rough measure of the framework's error: four of them double the allowance.
    slack = 1 + 4 / max(1, sum(math.prod(x.accuracy.shape) for x in pooled))
    min_snr = None
    if overall and own.scale:
        min_snr = 20 * math.log10(own.scale / (OVERALL * slack * overall))
    tolerance = dataclasses.replace(
        gates,
        atol=WORST * slack * worst,
        min_snr=max((x for x in (min_snr, gates.min_snr) if x is not None), default=None),
    )
    wide = tensors.load(folder, reference)
    position = each.positions[index]
    return Expected(
        golden.name, wide, tolerance, position, golden.type, reference.file, own.accuracy
    )


def _errors(own: _Rounding, pooled: Sequence[_Rounding], least: float) -> tuple[float, float]:
    """The framework's error on one set, overall and at worst, in the output's own units.

    The other sets vouch for one that rounded well.
    """
    overall = [own.overall * own.scale, least / 2 * own.scale]
    worst = [own.accuracy.max_error or 0, least * own.peak]
    if math.prod(own.accuracy.shape) < _FEW:
        overall += [x.overall * x.scale for x in pooled]
        worst += [x.accuracy.max_error or 0 for x in pooled]
    else:
        overall.append(statistics.fmean(x.overall for x in pooled) * own.scale)
        worst.append(statistics.fmean(x.worst for x in pooled) * own.peak)
    return max(overall), max(worst)


@functools.lru_cache(maxsize=1024)
def _rounding(folder: Path, golden: Tensor, reference: Tensor) -> _Rounding:
    own, wide = tensors.load(folder, golden), tensors.load(folder, reference)
    peak, energy = 0.0, 0.0
    for (block,) in tensors.blocks(wide):
        sizes = np.abs(block[np.isfinite(block)]).astype(np.float64)
        peak, energy = max(peak, float(sizes.max(initial=0))), energy + float(sizes @ sizes)
    scale = math.sqrt(energy / max(1, wide.size))
    return _Rounding(accuracy_of(own, wide, Tolerance(0, 0)), peak, scale)
