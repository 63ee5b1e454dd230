"""The paired timer: two modules take turns, so that the machine's state falls on both alike.

Many such comparisons share one budget, which is spent on those that are still undecided.
"""

import bisect
import itertools
import math
import random
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from shark.errors import StageError
from shark.schema.changes import Latency, RatioEstimate, Verdict
from shark.system.log import Progress, Waypoint

ALPHA = 0.01  # the chance of any false alarm in a comparison


def estimate(logs: Sequence[float], alpha: float = ALPHA) -> RatioEstimate:
    """The median ratio, from the logarithm of each pair's.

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
        return RatioEstimate(ratio, None)
    return RatioEstimate(ratio, (math.exp(ordered[outside - 1]), math.exp(ordered[-outside])))


def fewest_pairs(alpha: float) -> int:
    """That give an interval at all."""
    return next(n for n in itertools.count(2) if estimate([0] * n, alpha).interval)


def verdict(found: RatioEstimate, threshold: float) -> Verdict:
    if not found.interval:
        return "inconclusive"
    (low, high), limit = found.interval, 1 + threshold
    if found.ratio >= limit and low > 1:
        return "slower"
    if found.ratio <= 1 / limit and high < 1:
        return "faster"
    if high < limit:
        return "no change" if low > 1 / limit else "not slower"
    return "inconclusive"


LEAST_CALLS = 5  # that a process times, so that it meets a slowdown of every fifth call
# A machine's speed drifts within milliseconds. In a shorter burst, waking up would count too much.
_BURST_S = 0.003
_LEAST_PROCESS_S, _MOST_BURSTS = 0.03, 50  # of timed calls, in each process
_TURN_S = 0.25  # of one comparison, before the next is chosen
_FIRST_PAIRS = 5  # too few to tell a suspect from the rest
_LEAST_CHANCE = 0.1  # of being slower, so that a comparison that looks unchanged still has turns


@dataclass(frozen=True)
class Bursts:
    """What each process of a pair does."""

    count: int  # the first is to warm up
    calls: int  # in each
    new_first: bool


# Starts a fresh process for the base and one for the new module. For each, it returns the seconds a
# call in each burst.
Timer = Callable[[Bursts], Sequence[Sequence[float]]]


class Sample(NamedTuple):
    """Seconds a call, in one process."""

    mean: float  # after one burst to warm up. It alone sees a slowdown of only some calls.
    fastest: float  # of the bursts, which a busy machine disturbs far less


Pair = tuple[Sample, Sample]  # base, new


@dataclass(frozen=True)
class Limits:
    threshold: float  # the least change that counts, as a share
    budget: float  # seconds, for all the comparisons together
    false_alarm: float = ALPHA
    # A change is first known to be real while its size is still rough. A thorough comparison goes
    # on until the whole interval is beyond the threshold.
    thorough: bool = False


def sample_pairs(
    timer: Timer, least_calls: int = LEAST_CALLS, clock: Callable[[], float] = time.monotonic
) -> Iterator[Pair]:
    """Without end. Both processes of a pair make as many calls, and a coin says which goes first.

    So each pair is a fair coin if nothing has changed. A process is one sample however many bursts
    it has, since the way that it lies in memory bears on all of them.
    """
    count, calls, overhead = least_calls, 1, math.inf
    while True:
        start = clock()
        sides = timer(Bursts(1 + count, calls, new_first=random.random() < 0.5))
        overhead = min(overhead, clock() - start - calls * sum(map(sum, sides)))
        base, new = (Sample(statistics.fmean(bursts[1:]), min(bursts)) for bursts in sides)
        yield base, new
        call = max(base.fastest, new.fastest)
        calls = math.ceil(_BURST_S / call)
        # A module that is slow to load is timed for as long as it took to load.
        wanted = min(max(_LEAST_PROCESS_S, overhead / 2) / (calls * call), _MOST_BURSTS)
        count = least_calls * max(round(wanted / least_calls), 1)


def _sharper(mean: RatioEstimate, fastest: RatioEstimate, threshold: float) -> RatioEstimate:
    """The fastest calls may show a change that the means allow. Only means rule a slowdown out."""
    if not mean.interval:
        return mean
    (low, high), shown = mean.interval, verdict(fastest, threshold)
    agreed = (shown == "slower" and mean.ratio > 1) or (shown == "faster" and high < 1 + threshold)
    return fastest if agreed and low <= fastest.ratio <= high else mean


@dataclass
class PairSamples:
    """What the timing of two modules has shown so far."""

    source: Iterator[Pair]
    expected_seconds: float = 0.0  # that one pair takes, until one has been timed
    pairs: list[Pair] = field(default_factory=list)
    spent: float = 0.0
    estimate: RatioEstimate | None = None
    verdict: Verdict = "inconclusive"
    share: float = 1.0  # of the budget, beside the other comparisons
    error: StageError | None = None

    @property
    def pair_seconds(self) -> float:
        return self.spent / len(self.pairs) if self.pairs else self.expected_seconds

    def latency(self, case: str) -> Latency:
        """The new time is the base's at the estimated ratio: two medians could contradict it."""
        if not self.estimate:
            return Latency(case, "inconclusive", None, None, note="no pair fitted in the budget")
        base = statistics.median(base.mean for base, _ in self.pairs)
        return Latency(
            case=case,
            verdict=self.verdict,
            base=base,
            new=base * self.estimate.ratio,
            shift=self.estimate,
            pairs=tuple((base.mean, new.mean) for base, new in self.pairs),
        )


def decide(
    comparisons: Sequence[PairSamples], limits: Limits, clock: Callable[[], float] = time.monotonic
) -> None:
    """Take turns until every comparison is decided, or no further pair fits in the budget.

    Each gets an equal part of the chance of a false alarm. Its interval holds whenever one looks at
    it, so giving more turns to those that look slower adds no false alarms.
    """
    alpha = limits.false_alarm / len(comparisons) / len(Sample._fields)
    fewest = fewest_pairs(ALPHA), fewest_pairs(alpha)  # to clear a case, and to name it
    end, progress = clock() + limits.budget, Progress("timing", limits.budget)
    while True:
        left = end - clock()
        waiting = [x for x in comparisons if _is_open(x, limits) and x.pair_seconds < left]
        if not waiting:
            return
        progress.report(Waypoint(f"{len(waiting)} of {len(comparisons)} undecided"))
        chosen = _choose(waiting, fewest, left)
        _take_turn(chosen, min(_TURN_S, left), clock)
        if chosen.pairs:
            _judge(chosen, limits.threshold, alpha)


def _judge(samples: PairSamples, threshold: float, alpha: float) -> None:
    means = [math.log(new.mean / base.mean) for base, new in samples.pairs]
    fastest = [math.log(new.fastest / base.fastest) for base, new in samples.pairs]
    samples.estimate = _sharper(estimate(means, alpha), estimate(fastest, alpha), threshold)
    samples.verdict = verdict(samples.estimate, threshold)
    # Every unchanged case is a chance of a false alarm, but only a slower one can be cleared
    # wrongly. So to rule out a slowdown takes no more proof in a long list than alone.
    alone = estimate(means)
    if samples.verdict == "inconclusive" and alone.interval and alone.interval[1] < 1 + threshold:
        unchanged = verdict(alone, threshold) == "no change"
        samples.estimate, samples.verdict = alone, "no change" if unchanged else "not slower"
    # Squared, since on a busy machine the means give every comparison a fair chance.
    samples.share = sum(_chance_slower(logs, threshold) ** 2 for logs in (means, fastest))


def _is_open(samples: PairSamples, limits: Limits) -> bool:
    if samples.error:
        return False
    if not (samples.estimate and samples.estimate.interval):
        return True
    (low, high), limit = samples.estimate.interval, 1 + limits.threshold
    if samples.verdict in ("slower", "faster"):
        return limits.thorough and max(low, 1 / high) < limit
    if samples.verdict == "not slower":
        return samples.estimate.ratio <= 1 / limit  # it may yet prove faster
    return samples.verdict == "inconclusive"


def _choose(waiting: Sequence[PairSamples], fewest: Sequence[int], left: float) -> PairSamples:
    """The one that will have had least, for its share, by the time that it can next be judged.

    So a short budget gives the cheap comparisons a verdict, where equal turns would give none any.
    """

    def needed(samples: PairSamples) -> float:
        lacking = [count - len(samples.pairs) for count in fewest if count > len(samples.pairs)]
        return samples.pair_seconds * min(lacking, default=1)

    if within_reach := [each for each in waiting if needed(each) < left]:
        return min(within_reach, key=lambda each: (each.spent + needed(each)) / each.share)
    return min(waiting, key=lambda each: each.spent)  # a rough figure is better than none


def _take_turn(samples: PairSamples, seconds: float, clock: Callable[[], float]) -> None:
    start, before = clock(), samples.spent
    try:
        for pair in samples.source:
            samples.pairs.append(pair)
            samples.spent = before + clock() - start
            if clock() - start + samples.pair_seconds > seconds:
                break
    except StageError as error:
        samples.error = error


def _chance_slower(logs: Sequence[float], threshold: float) -> float:
    """Roughly the chance that the new module is slower by the threshold or more."""
    if len(logs) < _FIRST_PAIRS:
        return 1.0
    low, median, high = statistics.quantiles(logs)
    # For normal noise, the median's standard error is 0.93 of the quartiles' distance over root n.
    error = max(0.93 * (high - low) / math.sqrt(len(logs)), 1e-9)
    return max(1 - statistics.NormalDist(median, error).cdf(math.log1p(threshold)), _LEAST_CHANCE)
