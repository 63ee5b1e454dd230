"""One budget of time for many paired timings, spent on those that are still undecided."""

import math
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from shark.bench import significance
from shark.errors import StageError
from shark.schema.changes import Shift, Verdict

_TURN_S = 0.25  # of one race, before the next is chosen
_FIRST_PAIRS = 5  # too few to tell a suspect from the rest
_LEAST_SHARE = 0.1  # what a race that looks unchanged gets, beside one that looks slower
_REPORT_S = 10.0


@dataclass
class Race:
    """Two modules of one case, and what their timing has shown so far."""

    sample: Iterator[tuple[float, float]]  # seconds a call: base, new
    estimate: float  # the seconds that one pair takes, until one has been timed
    pairs: list[tuple[float, float]] = field(default_factory=list)
    spent: float = 0.0
    shift: Shift | None = None
    verdict: Verdict = "inconclusive"
    share: float = 1.0  # of the budget, beside the other races
    error: StageError | None = None

    @property
    def pair_seconds(self) -> float:
        return self.spent / len(self.pairs) if self.pairs else self.estimate


def run_races(
    races: Sequence[Race],
    threshold: float,
    budget: float,
    false_alarm: float,
    say: Callable[[str], None],
    clock: Callable[[], float] = time.monotonic,
    thorough: bool = False,
) -> None:
    """Take turns until every race is decided, or no further pair fits in the budget.

    Each race gets an equal part of `false_alarm`. Its interval holds whenever one looks at it, so
    giving more turns to those that look slower adds no false alarms.

    A change is first known to be real while its size is still rough. If `thorough`, its race goes
    on until the whole interval is beyond the threshold.
    """
    alpha = false_alarm / len(races)
    fewest = significance.fewest_pairs(alpha)
    start, report_at = clock(), _REPORT_S
    while True:
        left = budget - (clock() - start)
        waiting = [x for x in races if _is_open(x, threshold, thorough) and x.pair_seconds < left]
        if not waiting:
            return
        if budget - left > report_at:
            say(f"{len(waiting)} of {len(races)} undecided, {left:.0f} s left")
            report_at = budget - left + _REPORT_S
        race = _next_race(waiting, fewest, left)
        _take_turn(race, min(_TURN_S, left), clock)
        if race.pairs:
            logs = [math.log(new / base) for base, new in race.pairs]
            race.shift = significance.paired_shift(logs, alpha)
            race.verdict = _verdict(race.shift, threshold)
            race.share = _share(logs, threshold)


def _next_race(waiting: Sequence[Race], fewest: int, left: float) -> Race:
    """The one that will have had least, for its share, by the time that it can next be judged.

    So a short budget gives the cheap races a verdict, where equal turns would give none any.
    """

    def needed(race: Race) -> float:
        return race.pair_seconds * max(fewest - len(race.pairs), 1)

    if within_reach := [race for race in waiting if needed(race) < left]:
        return min(within_reach, key=lambda race: (race.spent + needed(race)) / race.share)
    return min(waiting, key=lambda race: race.spent)  # a rough figure is better than none


def _take_turn(race: Race, seconds: float, clock: Callable[[], float]) -> None:
    start, before = clock(), race.spent
    try:
        for pair in race.sample:
            race.pairs.append(pair)
            race.spent = before + clock() - start
            if clock() - start + race.pair_seconds > seconds:
                break
    except StageError as error:
        race.error = error


def _verdict(shift: Shift, threshold: float) -> Verdict:
    verdict = significance.paired_verdict(shift, threshold)
    if verdict == "inconclusive" and shift.interval and shift.interval[1] < 1 + threshold:
        return "not slower"
    return verdict


def _is_open(race: Race, threshold: float, thorough: bool) -> bool:
    if race.error:
        return False
    if thorough and race.verdict in ("slower", "faster") and race.shift and race.shift.interval:
        low, high = race.shift.interval
        return max(low, 1 / high) < 1 + threshold
    looks_faster = race.shift is not None and race.shift.ratio * (1 + threshold) <= 1
    return race.verdict == "inconclusive" or (race.verdict == "not slower" and looks_faster)


def _share(logs: Sequence[float], threshold: float) -> float:
    """Roughly the chance that the new module is slower by the threshold or more."""
    if len(logs) < _FIRST_PAIRS:
        return 1.0
    low, median, high = statistics.quantiles(logs)
    # For normal noise, the median's standard error is 0.93 of the quartiles' distance over root n.
    error = max(0.93 * (high - low) / math.sqrt(len(logs)), 1e-9)
    return max(1 - statistics.NormalDist(median, error).cdf(math.log1p(threshold)), _LEAST_SHARE)
