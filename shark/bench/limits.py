"""Whether a timing shows that a case is within its limit, shows that it is over, or cannot tell."""

import math
from collections.abc import Sequence

from shark.bench import stats
from shark.schema.cells import Latency
from shark.schema.result import Limit, LimitVerdict, Timing, memory_cell
from shark.text import milliseconds, scaled

_BUSY = 0.1  # the share of the cores from which other programs spoil a timing


def calls_needed(limit: Latency) -> int:
    """In each process, for it to have this percentile of its own."""
    return math.ceil(round(100 / min(limit.percentile, 100 - limit.percentile), 6))


def has_calls_for(limit: Latency, timing: Timing) -> bool:
    return len(_long_enough(limit, timing)) >= stats.PROCESSES


def _long_enough(limit: Latency, timing: Timing) -> list[Sequence[float]]:
    return [each for each in timing.samples if len(each) >= calls_needed(limit)]


def judge_latency(limit: Latency, timing: Timing, taken: float) -> Limit:
    """`taken` is the share of the module's cores that other programs had meanwhile.

    The calls taken together and the processes one by one must agree. Calls alone would blame IREE
    for one bad moment, and processes alone would overlook a slow one among them.
    """
    processes = _long_enough(limit, timing) if has_calls_for(limit, timing) else timing.samples
    share, calls = limit.percentile / 100, [x for each in processes for x in each]
    by_calls = stats.bounds(calls, share)
    by_processes = stats.bounds([stats.quantile(each, share) for each in processes], 0.5)
    low, high = min(by_calls[0], by_processes[0]), max(by_calls[1], by_processes[1])
    measured = timing.median if limit.percentile == 50 else stats.quantile(calls, share)
    name = "the median" if limit.percentile == 50 else f"p{limit.percentile:g}"
    detail = f"{name} of {len(calls)} calls is {milliseconds(measured)} ms"
    verdict: LimitVerdict = "undecided"
    if high <= limit.seconds:
        verdict = "within"
    elif taken > _BUSY and min(calls) * (1 - taken) <= limit.seconds:
        detail += f", while other programs had {taken:.0%} of the CPU"
    elif low > limit.seconds:
        verdict = "over"
    elif math.isfinite(high):
        detail += f", and may be from {milliseconds(low)} to {milliseconds(high)} ms"
    return Limit(
        column="max_latency",
        allowed=str(limit),
        verdict=verdict,
        measured=measured,
        inputs=timing.inputs,
        detail=detail,
    )


def judge_memory(limit: int, timing: Timing) -> Limit:
    verdict: LimitVerdict = "undecided"
    detail = "this system did not tell how much memory was taken"
    if peak := timing.peak_bytes:
        verdict, detail = "over" if peak > limit else "within", f"the peak is {scaled(peak, 'B')}"
    return Limit(
        column="max_memory",
        allowed=memory_cell(limit),
        verdict=verdict,
        measured=peak,
        inputs=timing.inputs,
        detail=detail,
    )
