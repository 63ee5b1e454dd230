"""What an output outside its row's tolerance is still allowed: a multiple of the framework's own
rounding on that input set. docs/verdicts.md gives the rule in words.
"""

import math
import statistics
from collections.abc import Callable, Sequence

from shark.schema.entry import InputSet, Ring, Rounding
from shark.schema.row import Row, Tolerance

# At f32, IREE's plain sums and approximated functions round up to ten times as much as a
# framework's do, and that is still far less than any fault. Narrow types leave no such room.
_MULTIPLE = {"typical": 16, "edge": 32, "extreme": 32}
_COARSE_MULTIPLE = {"typical": 4, "edge": 16, "extreme": 16}
_OVERALL = 0.8  # of that multiple, for the error over the whole output
_NARROW = ("f16", "bf16")
_GROSS = 0.02  # of an answer. A typical set is allowed more only as a coarse one would be
_UNDECIDED = 0.5  # of an answer. With more allowed, a wrong one would pass
_ENOUGH_DB = 60  # above this the limit on each element is enough
_FEW = 16  # values, which may all round well by chance


def for_output(
    row: Row, each: InputSet, index: int, typical: Sequence[InputSet], quantised: bool
) -> Tolerance | None:
    """For one golden of a set, or None if there is none. `typical` are its function's sets."""
    golden = each.goldens[index]
    is_exact = row.atol == 0 and (row.rtol == 0 or golden.type[0] in "iu")
    is_written = row.has_tolerance or row.atol == "auto"
    if not each.rounding or is_exact or (is_written and each.ring == "typical"):
        return None
    coarse = quantised or any(x.type in _NARROW for x in (*each.inputs, *each.goldens))
    rounding = each.rounding[index]
    if coarse or row.atol == "auto":
        others = [x.rounding[index] for x in typical if len(x.rounding) == len(each.rounding)]
        rounding = _pooled(rounding, others, few=math.prod(golden.shape) < _FEW)
    if quantised and each.ring != "typical":  # its steps are the same in IREE, unlike a narrow sum
        rounding = Rounding(rounding.absolute / 2, rounding.relative, rounding.overall / 2)
    return allowance(row.tolerance, rounding, each.ring, coarse)


def _pooled(own: Rounding, typical: Sequence[Rounding], few: bool) -> Rounding:
    """The typical sets vouch for one that rounded well."""
    pool: Callable[[list[float]], float] = max if few else statistics.fmean
    overall = max(own.overall, pool([x.overall for x in typical or [own]]))
    absolute = max(own.absolute, pool([x.absolute for x in typical or [own]]))
    return Rounding(absolute, max(own.relative, overall if few else 0), overall)


def allowance(tolerance: Tolerance, rounding: Rounding, ring: Ring, coarse: bool) -> Tolerance:
    """The looser of the two, in each respect."""
    multiple: float = (_COARSE_MULTIPLE if coarse else _MULTIPLE)[ring]
    if ring == "typical" and multiple * rounding.overall > _GROSS:
        multiple = max(_COARSE_MULTIPLE[ring], _GROSS / rounding.overall)
    overall = _OVERALL * multiple * rounding.overall
    if coarse and rounding.overall <= _UNDECIDED / 2:
        overall = min(overall, _UNDECIDED)
    min_snr = None if overall > _UNDECIDED else -20 * math.log10(max(overall, 1e-30))
    gate = _ENOUGH_DB if tolerance.min_snr is None else tolerance.min_snr
    min_cosine = tolerance.min_cosine
    if min_cosine is not None:  # the least of many vectors' is far below that of the whole
        min_cosine = min(min_cosine, 1 - (4 * overall) ** 2 / 2)
    min_snr = None if min_snr is None else min(min_snr, gate)
    if ring == "typical":  # a gate that the row wrote holds as written
        min_snr = min_snr if tolerance.min_snr is None else tolerance.min_snr
        min_cosine = tolerance.min_cosine
    return Tolerance(
        rtol=max(tolerance.rtol, multiple * rounding.relative),
        atol=max(tolerance.atol, multiple * rounding.absolute),
        min_snr=min_snr,
        min_cosine=min_cosine,
    )
