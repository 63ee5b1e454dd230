"""What else is compared between two results of a case, besides its outcome and its latency."""

import collections
import re

from shark.schema.changes import Figure
from shark.schema.result import NATIVE, CaseResult, Profile

_MOVED_SHARE = 0.03


def exact_figures(old: CaseResult, now: CaseResult) -> list[Figure]:
    """Those that have no noise."""
    found = []
    if old.accuracy and now.accuracy:
        base, new = (max(each.max_error or 0 for each in x.accuracy) for x in (old, now))
        found.append(Figure(now.id, "largest error", "", base, new))
    if (a := old.compile) and (b := now.compile):
        found += _known(now.id, "dispatches", "", a.dispatch_count, b.dispatch_count)
        found += _known(now.id, "module size", "B", a.module_bytes, b.module_bytes)
        found += _known(now.id, "transient memory", "B", a.transient_bytes, b.transient_bytes)
    return found


def compile_figures(old: CaseResult, now: CaseResult) -> list[Figure]:
    if not ((a := old.compile) and (b := now.compile)):
        return []
    time = Figure(now.id, "compile time", "s", a.seconds, b.seconds)
    return [time, *_known(now.id, "compile memory", "B", a.peak_bytes, b.peak_bytes)]


def _known(case: str, what: str, unit: str, base: float | None, new: float | None) -> list[Figure]:
    return [] if base is None or new is None else [Figure(case, what, unit, base, new)]


def figures_that_changed(old: CaseResult, now: CaseResult) -> list[Figure]:
    found = [*exact_figures(old, now), *compile_figures(old, now)]
    if (a := old.timing(NATIVE)) and (b := now.timing(NATIVE)):
        found += _known(now.id, "run memory", "B", a.peak_bytes, b.peak_bytes)
    return [each for each in found if each.notable]


def seconds_by_kind(profile: Profile) -> dict[str, float]:
    """By operation and shape, since a change in one dispatch renumbers those after it."""
    seconds: dict[str, float] = collections.defaultdict(float)
    for each in profile.dispatches:
        seconds[re.sub(r"^.*?_dispatch_\d+_", "", each.name)] += each.seconds
    return seconds


def dispatches_that_moved(case: str, old: Profile, now: Profile) -> list[Figure]:
    """Between profiles that were taken apart, which show large changes only."""
    base, new = seconds_by_kind(old), seconds_by_kind(now)
    least = _MOVED_SHARE * max(sum(base.values()), sum(new.values()))
    found = [Figure(case, name, "s", base[name], new[name]) for name in {*base, *new}]
    found = [x for x in found if abs(x.new - x.base) >= max(least, 0.2 * x.base)]
    return sorted(found, key=lambda each: -abs(each.new - each.base))[:5]
