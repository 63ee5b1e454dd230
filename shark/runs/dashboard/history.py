"""Each case over the nights: since when, between which two nights it broke, and its steps."""

import collections
import dataclasses
import itertools
import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from shark.pipeline.commands import stored_command
from shark.report import exports, terminal
from shark.report.site import setting_of
from shark.runs import changes
from shark.runs.across import reference_device
from shark.schema.changes import UNDECIDED, CaseChange, Changes, Latency
from shark.schema.night import Night, TimedCase
from shark.schema.result import NATIVE, CaseResult, Record, Run
from shark.schema.site import CaseHistory, CaseNight, CaseView, SpeedStep
from shark.schema.values import RELEASE
from shark.verify.failures import is_reducible

# One break and its fix are two flips. A third, within so many nights, makes a case flaky.
_FLAKY_FLIPS, _FLAKY_NIGHTS = 3, 14
_LEAST_NIGHTS = 2  # on each side of a step: one odd night is an outlier
_LEAST_NOISE, _LEAST_STEP, _SIGMAS = 0.015, math.log(1.05), 5
# For a case that made its night red, though its own result is not.
_RED_WORDS = {"vanished": "VANISHED", "new failure": "FAIL benchmark"}


@dataclass(frozen=True)
class _Point:
    """One case on one night."""

    reading: CaseNight
    result: CaseResult  # without its measurements
    run: Run
    latency: Latency | None  # as it was judged

    @property
    def fails(self) -> bool:
        return self.result.outcome in ("failed", "xfailed")

    @property
    def speed(self) -> str:
        return self.latency.verdict if self.latency and not self.fails else ""


Timelines = collections.defaultdict[str, list[_Point]]  # by case


def add_night(
    timelines: Timelines, name: str, record: Record, found: Changes | None, night: Night | None
) -> dict[str, CaseView]:
    """Add the night that follows those in `timelines`."""
    by_case = {case.id: case for case in found.cases} if found else {}
    views = {}
    for result in record.results:
        change, points = by_case.get(result.id), timelines[result.id]
        reading, latency = _reading(name, result, change), change.latency if change else None
        slim = dataclasses.replace(
            result, message="", accuracy=(), compile=None, timings=(), profile=None, gap=None
        )
        points.append(_Point(reading, slim, record.run, latency))
        ends = _boundary(points)
        held_to = _held_to(points, night.cases.get(result.id) if night else None)
        views[result.id] = CaseView(
            reading=reading,
            history=_history(points, ends) if result.tried or result.red else None,
            commands=_commands(points, ends, held_to),
        )
    return views


def _reading(night: str, result: CaseResult, change: CaseChange | None) -> CaseNight:
    verdict, colour = terminal.verdict(result), result.outcome
    if change and change.red and not result.red:
        verdict, colour = _RED_WORDS.get(change.finding, "SLOWER"), "failed"
    own = result.timing(NATIVE)
    others = [x for x in result.timings if x.comparable and not x.engine.startswith("shark_")]
    return CaseNight(
        night=night,
        verdict=verdict,
        colour=colour,
        seconds=own.median if own else None,
        interval=own.interval if own else None,
        baselines={each.engine: each.median for each in others if each.median},
        tokens_per_second=own.tokens_per_second if own else None,
        max_error=exports.largest_error(result),
    )


def _telling(points: Sequence[_Point]) -> list[_Point]:
    """The nights that bear on the last. One that failed through no fault of IREE's says nothing."""
    *earlier, now = points
    earlier = [x for x in earlier if x.result.tried or x.result.red]
    if not changes.failed_otherwise(now.result):
        earlier = [x for x in earlier if not changes.failed_otherwise(x.result)]
    if now.speed == "slower":
        earlier = [x for x in earlier if not x.fails and x.speed not in UNDECIDED]
    return [*earlier, now]


def _last_few(points: Sequence[_Point], alike: Callable[[_Point], bool]) -> list[_Point]:
    """Newest first."""
    return list(itertools.takewhile(alike, reversed(points)))


def _same_failure(earlier: _Point, now: _Point) -> bool:
    before, after = earlier.result.failure, now.result.failure
    same_words = not (before and after) or before.diagnostic == after.diagnostic
    return earlier.fails and same_words and changes.same_fault(earlier.result, now.result)


def _boundary(points: Sequence[_Point]) -> tuple[_Point, _Point] | None:
    """The last night without the newest one's failure or slowdown, and the first with it."""
    now = points[-1]
    if not (changes.judged(now.result) and (now.fails or now.speed == "slower")):
        return None
    telling = _telling(points)
    bad = _last_few(telling, lambda x: _same_failure(x, now) if now.fails else x.speed == "slower")
    return (telling[-len(bad) - 1], bad[-1]) if len(bad) < len(telling) else None


def _held_to(points: Sequence[_Point], timed: TimedCase | None) -> _Point | None:
    """The night that the newest one was found slower than, in pairs."""
    slower = [x for x in timed.trials if x.latency.verdict == "slower"] if timed else []
    if not slower:
        return None
    reference = slower[0].reference
    # The reference has the time of one part of its night, which may not be the first part.
    started = datetime.fromisoformat(reference.started)
    return min(
        (point for point in points[:-1] if point.run.commit == reference.commit),
        key=lambda point: abs(datetime.fromisoformat(point.run.started) - started),
        default=None,
    )


def _history(points: Sequence[_Point], ends: tuple[_Point, _Point] | None) -> CaseHistory:
    telling, now = _telling(points), points[-1]
    same = _last_few(
        telling,
        lambda x: (
            x.reading.verdict == now.reading.verdict and (not x.fails or _same_failure(x, now))
        ),
    )
    first, last = (datetime.fromisoformat(x.run.started).date() for x in (same[-1], now))
    lately = [x.fails for x in points if changes.judged(x.result)][-_FLAKY_NIGHTS:]
    flips = sum(a != b for a, b in itertools.pairwise(lately))
    history = CaseHistory(
        since=same[-1].reading.night,
        nights=len(same),
        days=max((last - first).days, 0),  # a clock may have been wrong
        from_the_start=len(same) == len(telling),
        flips=flips if flips >= _FLAKY_FLIPS else 0,
    )
    if not ends:
        return history
    good, bad = ends
    no_bisect = _why_no_bisect(good, bad)
    return dataclasses.replace(
        history,
        last_good=good.reading.night,
        first_bad=bad.reading.night,
        failed_before=good.reading.verdict if good.fails else "",
        bisect="" if no_bisect else _bisect(good, bad),
        no_bisect=no_bisect,
    )


def _commands(
    points: Sequence[_Point], ends: tuple[_Point, _Point] | None, held_to: _Point | None
) -> dict[str, str]:
    """By their titles. They take the list, the snapshot and the IREE of that night."""
    now = points[-1]
    result, run = now.result, now.run
    timed = now.speed == "slower" or now.reading.verdict == _RED_WORDS["new failure"]
    again = stored_command("check", result, run, *(["--benchmark"] if timed else []))
    if now.speed == "slower" and (good := held_to or (ends and ends[0])):
        # Two sides differ in IREE or in flags. The first slow night seldom differs in both.
        bad = ends[1] if ends and good.result.flags != result.flags else now
        again = changes.timing_command(good.result, good.run, bad.result, bad.run)
    commands = {"Run it again": again}
    if result.failure and is_reducible(result.failure):
        passed = next((x for x in reversed(points) if x.result.gave_right_outputs), None)
        side = _other_side(passed, now) if passed and result.stage != "compile" else ""
        if result.passes_on and result.stage == "compare":
            side = reference_device(result.passes_on)
        against = [f"--against={side}"] if side else []
        commands["Reduce it"] = stored_command("reduce", result, run, *against)
    return commands


def _other_side(earlier: _Point, now: _Point) -> str:
    """What the earlier night was built with, if a side can say how that differs."""
    if changes.iree_of(earlier.run) != changes.iree_of(now.run):
        return changes.iree_of(earlier.run)
    flags = changes.flags_of(earlier.result)
    return flags if flags != changes.flags_of(now.result) else ""


def _bisect(good: _Point, bad: _Point) -> str:
    ends = f"--good={changes.iree_of(good.run)}", f"--bad={changes.iree_of(bad.run)}"
    return stored_command("bisect", bad.result, bad.run, *ends)


def _why_no_bisect(good: _Point, bad: _Point) -> str:
    if good.fails and changes.same_fault(good.result, bad.result):
        return "Only the error's words differ between the two, so shark bisect cannot find where."
    before, after = changes.iree_of(good.run), changes.iree_of(bad.run)
    if before and after and before != after:
        return ""
    if good.result.flags != bad.result.flags:
        return "Its compiler flags differ between the two nights."
    if good.run.versions.get("iree-compile") != bad.run.versions.get("iree-compile") or (
        before and not RELEASE.fullmatch(before)
    ):
        return "Both nights took IREE from one place. Give shark bisect a folder for each build."
    advice = "IREE was the same on both nights. Look at the list, the entry or the machine"
    if good.run.commit != bad.run.commit:
        advice += f": git log {good.run.commit[:12]}..{bad.run.commit[:12]}"
    return advice


def speed_steps(points: Sequence[_Point]) -> list[SpeedStep]:
    timed = [point for point in points if point.reading.seconds]
    seconds = [point.reading.seconds or 0 for point in timed]
    starts = find_steps(seconds)
    spans = itertools.pairwise([0, *starts, len(timed)]) if starts else ()
    levels = [statistics.median(seconds[start:end]) for start, end in spans]
    steps = []
    for at, (old, new) in zip(starts, itertools.pairwise(levels), strict=True):
        before, after = timed[at - 1], timed[at]
        # Noise can put a step a night early or late.
        if not _code_changed(timed[at - 2 : at + 2], after.latency):
            continue
        ratio, note, bisect = new / old, "by stored timings", ""
        if after.latency and after.latency.shift and after.speed in ("slower", "faster"):
            ratio, note = after.latency.shift.ratio, ""
        if setting_of(before.result) != setting_of(after.result):
            note = "another machine or entry"
        else:
            good, bad = (before, after) if new > old else (after, before)
            bisect = "" if _why_no_bisect(good, bad) else _bisect(good, bad)
        steps.append(SpeedStep(after.reading.night, ratio, note, bisect))
    return steps


def _code_changed(around: Sequence[_Point], judged: Latency | None) -> bool:
    """Whether anything but the machine can explain a step among these nights."""
    modules = {point.result.module for point in around}
    if len(modules) > 1 or "" in modules:  # the first release did not record its modules
        return True
    if judged and judged.pairs and judged.verdict in ("slower", "faster"):
        return True
    # The module is the same, which leaves its runtime and run flags. Those follow the machine too.
    if len({setting_of(point.result) for point in around}) > 1:
        return False
    if judged and (judged.pairs or judged.verdict == "identical"):
        return False
    return len({(changes.iree_of(x.run), x.result.run_flags) for x in around}) > 1


def find_steps(seconds: Sequence[float]) -> list[int]:
    """The index of the first night of each new level, by binary segmentation."""
    if len(seconds) < 2 * _LEAST_NIGHTS:
        return []
    logs = np.log(seconds)
    # The median difference between neighbours tells the noise, and a few steps do not move it.
    noise = max(float(np.median(np.abs(np.diff(logs)))) * 1.05, _LEAST_NOISE)
    padded = np.pad(logs, 1, mode="reflect")
    logs = np.median([padded[:-2], logs, padded[2:]], axis=0)

    def split(start: int, end: int) -> list[int]:
        count, sums = end - start, np.cumsum(logs[start:end])
        if not (left := np.arange(_LEAST_NIGHTS, count - _LEAST_NIGHTS + 1)).size:
            return []
        step = np.abs((sums[-1] - sums[left - 1]) / (count - left) - sums[left - 1] / left)
        score = step / (noise * np.sqrt(1 / left + 1 / (count - left)))
        if score[best := int(score.argmax())] < _SIGMAS or step[best] < _LEAST_STEP:
            return []
        at = start + int(left[best])
        return [*split(start, at), at, *split(at, end)]

    return split(0, len(logs))
