"""From raw samples to a timing. Calls within one process are alike, so the process is the unit."""

import dataclasses
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from shark.schema.result import Timing

# The lowest and highest of six process medians hold the true median with 97% confidence,
# whatever their distribution. Five would give 94%.
PROCESSES = 6
_MISS = 0.016  # the chance that the true value is beyond one end of an interval
_DEFAULT_WARMUP, _DEFAULT_ITERATIONS = 5, 100
_WARMUP_BUDGET_S, _BUDGET_S = 0.2, 0.2  # in each process, with the default counts only
_LONGER_BUDGET_S = 0.5
# Five calls of a small model end before its threads and caches have settled.
LEAST_WARMUP_S = 0.2
_TIGHT = 0.01  # a process's median need not be known better than to this share
_LEAST_CALLS = 3  # that show how much a process's calls vary
_TAIL_SAMPLES = 60
_NOISY_WIDTH = 0.15


@dataclass(frozen=True)
class Plan:
    """What one process does. A budget cuts its count short, but never below one call."""

    warmup: int
    iterations: int
    warmup_budget: float | None
    budget: float | None

    def counts(self, seconds: float) -> tuple[int, int]:
        """The warm-up and timed calls that fit, at so many seconds each."""

        def fit(count: int, budget: float | None) -> int:
            return min(count, math.ceil(budget / seconds)) if budget else count

        return fit(self.warmup, self.warmup_budget), fit(self.iterations, self.budget)


def plans(warmup: int | None, iterations: int | None) -> list[Plan]:
    """One for each process. None stands for the default count."""
    share, extra = divmod(iterations or _DEFAULT_ITERATIONS, PROCESSES)
    return [
        Plan(
            _DEFAULT_WARMUP if warmup is None else warmup,
            count,
            _WARMUP_BUDGET_S if warmup is None else None,
            _BUDGET_S if iterations is None else None,
        )
        for index in range(PROCESSES)
        if (count := share + (index < extra))
    ]


def lengthened(plan: Plan, earlier: Sequence[Sequence[float]]) -> Plan:
    """With a longer budget, if the engine's earlier processes show that it narrows the interval.

    That is made of the differences between processes, and more calls narrow only the part of those
    which comes from having few calls.
    """
    if not plan.budget or len(earlier) < 2 or min(map(len, earlier)) < _LEAST_CALLS:
        return plan
    medians = [statistics.median(each) for each in earlier]
    errors = [
        abs(x / median - 1) for each, median in zip(earlier, medians, strict=True) for x in each
    ]
    # For normal noise, a median of n calls is off by 1.86 median errors over the root of n.
    from_calls = 1.86 * statistics.median(errors) / math.sqrt(min(map(len, earlier)))
    spread = statistics.stdev(medians) / statistics.median(medians)
    if from_calls > max(_TIGHT, spread / 2):
        return dataclasses.replace(plan, budget=_LONGER_BUDGET_S)
    return plan


def quantile(values: Sequence[float], share: float) -> float:
    """The least of the values that this share of them does not exceed."""
    return sorted(values)[max(math.ceil(round(share * len(values), 6)), 1) - 1]


def bounds(values: Sequence[float], share: float) -> tuple[float, float]:
    """They hold the true quantile with 97% confidence. Too few values leave 0 or infinity."""
    ordered = [0.0, *sorted(values), math.inf]
    return ordered[_rank(len(values), share)], ordered[-1 - _rank(len(values), 1 - share)]


def _rank(count: int, share: float) -> int:
    """How many of so many values are all but surely below the true quantile."""
    chance = 0.0
    for below in range(count):
        above = count - below
        ways = math.lgamma(count + 1) - math.lgamma(below + 1) - math.lgamma(above + 1)
        chance += math.exp(ways + below * math.log(share) + above * math.log1p(-share))
        if chance > _MISS:
            return below
    return count


def summarise(
    engine: str,
    samples: Sequence[Sequence[float]],
    first_tokens: Sequence[Sequence[float]] = (),
    **facts: Any,
) -> Timing:
    medians = [statistics.median(each) for each in samples]
    median, pooled = statistics.median(medians), [x for each in samples for x in each]
    first_medians = [statistics.median(each) for each in first_tokens]
    return Timing(
        engine,
        samples=tuple(map(tuple, samples)),
        iterations=len(pooled),
        median=median,
        interval=bounds(medians, 0.5) if len(medians) >= PROCESSES else None,
        p95=quantile(pooled, 0.95) if len(pooled) >= _TAIL_SAMPLES else None,
        noisy=max(medians) - min(medians) > _NOISY_WIDTH * median,
        first_token_samples=tuple(map(tuple, first_tokens)),
        first_token=statistics.median(first_medians) if first_medians else None,
        **facts,
    )
