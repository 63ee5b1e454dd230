"""Each case over the nights: since when, between which two nights it broke, and its steps."""

import collections
import itertools
import statistics
from datetime import datetime

from shark.bench.steps import find_steps
from shark.report import terminal
from shark.report.site.cases import baselines_of, setting_of
from shark.runs.dashboard import commands
from shark.schema.result import NATIVE, CaseResult, Record, Run
from shark.schema.site import CaseNight, NightCard, NightVerdict, SpeedStep, Story

# One break and its fix are two flips. A third, within so many nights, makes a case flaky.
_FLAKY_FLIPS, _FLAKY_NIGHTS = 3, 14


class History:
    """It is shown the nights in order."""

    def __init__(self) -> None:
        self.nights: dict[str, NightCard] = {}
        self.readings: dict[str, list[CaseNight]] = collections.defaultdict(list)
        self._newest: dict[str, tuple[CaseResult, Run]] = {}

    def add(self, card: NightCard, record: Record, verdict: NightVerdict) -> dict[str, Story]:
        """Returns the story of each case that the night tried."""
        self.nights[card.name] = card
        latency = verdict.changes.latency if verdict.changes else ()
        slower = {each.case for each in latency if each.verdict == "slower"}
        for result in record.results:
            self.readings[result.id].append(_reading(card.name, result, result.id in slower))
            self._newest[result.id] = result, record.run
        tried = (x for x in record.results if self.readings[x.id][-1].verdict != "-")
        return {result.id: self._story(result, record.run) for result in tried}

    def _story(self, result: CaseResult, run: Run) -> Story:
        tried = [each for each in self.readings[result.id] if each.verdict != "-"]
        now = tried[-1]
        same = [*itertools.takewhile(lambda x: x.verdict == now.verdict, reversed(tried))]
        first, last = (
            datetime.fromisoformat(self.nights[x.night].started) for x in (same[-1], now)
        )
        lately = itertools.pairwise(map(_fails, tried[-_FLAKY_NIGHTS:]))
        flips = sum(a != b for a, b in lately)
        # A slowdown starts on the first night that says so, and a failure on the first that fails.
        is_bad = _fails if _fails(now) else lambda each: each.slower
        bad = sum(1 for _ in itertools.takewhile(is_bad, reversed(tried)))
        ends = [each.night for each in tried[-bad - 1 :][:2]] if 0 < bad < len(tried) else []
        bisect = commands.bisect(result, run, *(self.nights[x] for x in ends)) if ends else ()
        return Story(
            same[-1].night,
            len(same),
            (last.date() - first.date()).days,
            len(same) == len(tried),
            flips if flips >= _FLAKY_FLIPS else 0,
            *ends,
            *bisect,
        )

    def steps(self) -> dict[str, list[SpeedStep]]:
        return {case: found for case in self.readings if (found := self._steps(case))}

    def _steps(self, case: str) -> list[SpeedStep]:
        timed = [each for each in self.readings[case] if each.seconds]
        starts = find_steps(seconds := [each.seconds or 0 for each in timed])
        spans = itertools.pairwise([0, *starts, len(timed)]) if starts else ()
        levels = [statistics.median(seconds[start:end]) for start, end in spans]
        found = []
        for at, (old, new) in zip(starts, itertools.pairwise(levels), strict=True):
            before, after = timed[at - 1], timed[at]
            note, bisect = "another machine or entry", ""
            if before.setting == after.setting:
                ends = [self.nights[before.night], self.nights[after.night]]
                good, bad = ends if new > old else reversed(ends)
                note, bisect = "", commands.bisect(*self._newest[case], good, bad)[0]
            found.append(SpeedStep(after.night, new / old, note, bisect))
        return found


def _fails(reading: CaseNight) -> bool:
    return reading.outcome in ("failed", "xfailed")


def _reading(night: str, result: CaseResult, slower: bool) -> CaseNight:
    own = result.timing(NATIVE)
    errors = [each.max_error for each in result.accuracy]
    return CaseNight(
        night,
        terminal.verdict(result),
        result.outcome,
        slower,
        own.median if own else None,
        own.interval if own else None,
        baselines_of(result),
        own.tokens_per_second if own else None,
        max(each or 0 for each in errors) if errors and None not in errors else None,
        setting_of(result),
    )
