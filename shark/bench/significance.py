"""Whether a module became slower. Everything works on the logarithms of process medians."""

import bisect
import itertools
import math
import statistics
from collections.abc import Sequence

from shark.schema.changes import Shift, Verdict
from shark.schema.result import Timing

THRESHOLD = 0.05  # the least change that counts, unless the user gives another
ALPHA = 0.01  # the chance of any false alarm in a comparison
# How far a machine's speed wanders between runs, beyond what one run's processes show: alone,
# and once a baseline that was timed alongside has been divided out.
_DRIFT, _DRIFT_BESIDE_BASELINE = 0.08, 0.03
_PRECISE = 1.25  # stored runs show "no change" only if their interval rules this ratio out


def stored_shift(base: Timing, new: Timing, baselines: tuple[Timing, Timing] | None) -> Shift:
    """Between two runs, which the machine's state may have set apart."""
    raw = [_logs(base), _logs(new)]
    beside = [_logs(each) for each in baselines or ()]
    if list(map(len, beside)) != list(map(len, raw)):
        return _welch(raw[0], raw[1], _DRIFT)
    rounds = [[x - y for x, y in zip(*each, strict=True)] for each in zip(raw, beside, strict=True)]
    shifts = [_welch(a, b, _DRIFT_BESIDE_BASELINE) for a, b in (raw, rounds)]
    # The baseline may itself have changed, so it can explain a shift away but never make one.
    smaller = min(shifts, key=lambda shift: abs(math.log(shift.ratio)))
    agree = (shifts[0].ratio > 1) == (shifts[1].ratio > 1)
    return Shift(smaller.ratio, smaller.interval, max(x.p for x in shifts) if agree else 1.0)


def _logs(timing: Timing) -> list[float]:
    return [math.log(statistics.median(each)) for each in timing.samples]


def _welch(base: Sequence[float], new: Sequence[float], drift: float) -> Shift:
    from scipy import special  # slow to import, and paired timings do without

    shift = statistics.fmean(new) - statistics.fmean(base)
    if min(len(base), len(new)) < 2:
        return Shift(math.exp(shift), None)
    parts = [(statistics.variance(each) / len(each), len(each) - 1) for each in (base, new)]
    variance = drift**2 + sum(part for part, _ in parts)
    freedom = variance**2 / max(sum(part**2 / count for part, count in parts), 1e-30)
    reach = float(special.stdtrit(freedom, 0.975)) * math.sqrt(variance)
    p = 2 * float(special.stdtr(freedom, -abs(shift) / math.sqrt(variance)))
    return Shift(math.exp(shift), (math.exp(shift - reach), math.exp(shift + reach)), p)


def stored_verdicts(shifts: Sequence[Shift], threshold: float) -> list[Verdict]:
    """Holm's method keeps the chance of any false alarm at ALPHA, however many cases there are."""
    significant = set()
    for rank, index in enumerate(sorted(range(len(shifts)), key=lambda n: shifts[n].p)):
        if shifts[index].p > ALPHA / (len(shifts) - rank):
            break
        significant.add(index)
    return [_verdict(x, n in significant, threshold, _PRECISE) for n, x in enumerate(shifts)]


def paired_shift(logs: Sequence[float], alpha: float = ALPHA) -> Shift:
    """From the log-ratios of pairs of processes, each pair run in random order.

    The interval holds the true median at every count at once, with confidence 1 - alpha, so the
    caller may stop whenever it likes. It inverts a sign test whose likelihood ratio, averaged over
    all alternatives, is a martingale: by Ville's inequality it seldom reaches 1 / alpha.
    """
    ordered, n = sorted(logs), len(logs)

    def unconvincing(below: int) -> bool:
        """That the median is not at a point with only so many pairs below it."""
        beta = math.lgamma(below + 1) + math.lgamma(n - below + 1) - math.lgamma(n + 2)
        return beta + n * math.log(2) < -math.log(alpha)

    outside = bisect.bisect_left(range(n // 2), True, key=unconvincing)
    ratio = math.exp(statistics.median(logs))
    if not outside:
        return Shift(ratio, None)
    return Shift(ratio, (math.exp(ordered[outside - 1]), math.exp(ordered[-outside])))


def fewest_pairs(alpha: float) -> int:
    """That give an interval at all."""
    return next(n for n in itertools.count(2) if paired_shift([0] * n, alpha).interval)


def paired_verdict(shift: Shift, threshold: float) -> Verdict:
    significant = shift.interval is not None and not shift.interval[0] <= 1 <= shift.interval[1]
    return _verdict(shift, significant, threshold, 1 + threshold)


def _verdict(shift: Shift, significant: bool, threshold: float, precise: float) -> Verdict:
    if max(shift.ratio, 1 / shift.ratio) >= 1 + threshold:
        return ("slower" if shift.ratio > 1 else "faster") if significant else "inconclusive"
    narrow = shift.interval and 1 / precise < shift.interval[0] and shift.interval[1] < precise
    return "no change" if narrow else "inconclusive"
