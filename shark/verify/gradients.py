"""The tolerance of a loss and its gradients, whose sizes differ by many powers of ten."""

import dataclasses
import statistics
from collections.abc import Sequence

from shark.schema.entry import InputSet, Tensor
from shark.schema.row import Row, Tolerance
from shark.verify.compare import Expected

# Under atol=auto, what is left where terms cancel, as a share of the largest gradient.
_RESIDUE = {"f16": 2**-8, "bf16": 2**-5}


def scale_of(golden: Tensor, each: InputSet, typical: Sequence[InputSet]) -> float:
    """What the row's atol is a share of: 1, unless the golden is a small loss or gradient.

    A gradient of zero is a sum of terms that cancel, and those are as large as the other gradients.
    The typical sets vouch for one on which a saturated model leaves little but rounding.
    """
    if golden.peak is None:
        return 1
    if golden.peak == 0:
        return max(_largest(each), statistics.median(map(_largest, typical))) or 1
    usual = [x.peak or 0 for other in typical for x in other.goldens if x.name == golden.name]
    return min(1, max(golden.peak, statistics.median(usual or [0])))


def _largest(each: InputSet) -> float:
    """Of its gradients, which follow the loss."""
    return max((golden.peak or 0 for golden in each.goldens[1:]), default=0)


def scaled_row(row: Row, scale: float) -> Row:
    if scale == 1 or row.atol == "auto":
        return row
    return dataclasses.replace(row, atol=float(f"{row.atol * scale:.3g}"))


def scaled(expected: Expected, golden: Tensor, row: Row, scale: float) -> Expected:
    """A gradient of zero has no direction and no signal, so only its size is judged."""
    if golden.peak is None:
        return expected
    expected = dataclasses.replace(expected, scale=scale, is_gradient=True)
    if golden.peak:
        return expected
    atol = _RESIDUE.get(golden.type, Tolerance.atol) if row.atol == "auto" else row.atol
    allowed = expected.allowance and Tolerance(0, expected.allowance.atol)
    return dataclasses.replace(expected, tolerance=Tolerance(0, atol * scale), allowance=allowed)
