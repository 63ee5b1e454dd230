"""What changed between two runs."""

import collections
import re
from collections.abc import Iterator, Sequence

from shark.bench import significance
from shark.schema.changes import FORMAT, Changes, Figure, Latency, OutcomeChange
from shark.schema.result import NATIVE, CaseResult, Profile, Record, Timing
from shark.text import first_line

# The least changes worth a line. They are listed, and never fail a comparison.
_SNR_DB, _COMPILE_RATIO, _COMPILE_S, _SIZE_RATIO, _MEMORY_RATIO = 6, 1.25, 1, 1.02, 1.15
_MOVED_SHARE = 0.03


def between(base: Record, new: Record, threshold: float = significance.THRESHOLD) -> Changes:
    before = {result.id: result for result in base.results}
    after = {result.id: result for result in new.results}
    kinds = collections.defaultdict(list)
    for case in before | after:
        old, now = before.get(case), after.get(case)
        message = first_line(now.message) if now else ""
        kinds[_kind(old, now)].append(OutcomeChange(case, _describe(old), _describe(now), message))
    both = [(before[case], after[case]) for case in after if case in before]
    figures, dispatches = [], []
    for old, now in both:
        if not _obstacle(old, now):
            figures += list(_figures(old, now))
            if old.profile and now.profile:
                dispatches += _moved(now.id, old.profile, now.profile)
    runs = {"base": base.run, "new": new.run}
    return Changes(
        FORMAT,
        new_failures=kinds["failure"],
        newly_marked=kinds["marked"],
        fixes=kinds["fix"],
        vanished=kinds["vanished"],
        latency=_latency(both, threshold),
        figures=figures,
        dispatches=dispatches,
        notes=[f"the {name} run did not finish" for name, run in runs.items() if not run.finished],
    )


def _state(result: CaseResult | None) -> str:
    """Its outcome, or "absent" or "compiled"."""
    if not result:
        return "absent"
    return "compiled" if result.outcome == "skipped" and result.tried else result.outcome


def _describe(result: CaseResult | None) -> str:
    return f"{result.outcome} at {result.stage}" if result and result.stage else _state(result)


def _kind(old: CaseResult | None, now: CaseResult | None) -> str:
    was, state = _state(old), _state(now)
    if state == "failed":
        as_before = was == "failed" and old and now and old.stage == now.stage
        return "" if as_before else "failure"
    if state == "xfailed":
        return "marked" if was in ("passed", "compiled", "xpassed") else ""
    if state in ("absent", "skipped"):
        return "" if was in ("absent", "skipped") else "vanished"
    if state == "compiled" and old and old.device_name and old.stage not in ("import", "compile"):
        return "vanished"  # it was run, and is now only compiled
    return "fix" if was in ("failed", "xfailed") else ""


def _obstacle(old: CaseResult, now: CaseResult) -> str:
    """Why the two cases' figures cannot be compared."""
    if (old.machine, old.device_name) != (now.machine, now.device_name):
        return "another machine"
    if old.entry != now.entry:
        return "another entry"
    threads = {timing.threads for x in (old, now) if (timing := x.timing(NATIVE))}
    return "another thread count" if len(threads) > 1 else ""


def _latency(both: Sequence[tuple[CaseResult, CaseResult]], threshold: float) -> list[Latency]:
    found, judged, shifts = [], [], []
    for old, now in both:
        a, b = old.timing(NATIVE), now.timing(NATIVE)
        if not (a and b and a.median and b.median):
            continue
        if obstacle := _obstacle(old, now):
            found.append(Latency(now.id, "incomparable", a.median, b.median, note=obstacle))
            continue
        baselines = _baselines(old, now)
        shifts.append(significance.stored_shift(a, b, baselines))
        judged.append(
            (now.id, a.median, b.median, f"allowing for {now.framework}" if baselines else "")
        )
    verdicts = significance.stored_verdicts(shifts, threshold)
    return found + [
        Latency(case, verdict, base, new, shift, note)
        for (case, base, new, note), verdict, shift in zip(judged, verdicts, shifts, strict=True)
    ]


def _baselines(old: CaseResult, now: CaseResult) -> tuple[Timing, Timing] | None:
    a, b = old.timing(old.framework), now.timing(now.framework)
    return (a, b) if a and b and a.device == b.device == now.device else None


def _figures(old: CaseResult, now: CaseResult) -> Iterator[Figure]:
    def moved(what: str, unit: str, a: float | None, b: float | None, ratio: float) -> list[Figure]:
        return [Figure(now.id, what, unit, a, b)] if a and b and max(a / b, b / a) >= ratio else []

    if old.accuracy and now.accuracy:
        errors = [max(each.max_error or 0 for each in x.accuracy) for x in (old, now)]
        if max(errors) > min(errors) * 10 ** (_SNR_DB / 20):
            yield Figure(now.id, "largest error", "", *errors)
    if (a := old.compile) and (b := now.compile):
        if abs(a.seconds - b.seconds) >= _COMPILE_S:
            yield from moved("compile time", "s", a.seconds, b.seconds, _COMPILE_RATIO)
        yield from moved("compile memory", "B", a.peak_bytes, b.peak_bytes, _MEMORY_RATIO)
        yield from moved("module size", "B", a.module_bytes, b.module_bytes, _SIZE_RATIO)
        yield from moved("transient memory", "B", a.transient_bytes, b.transient_bytes, _SIZE_RATIO)
        yield from moved("dispatches", "", a.dispatch_count, b.dispatch_count, _SIZE_RATIO)
    if (x := old.timing(NATIVE)) and (y := now.timing(NATIVE)):
        yield from moved("run memory", "B", x.peak_bytes, y.peak_bytes, _MEMORY_RATIO)


def _moved(case: str, old: Profile, now: Profile) -> list[Figure]:
    """By operation and shape, since a change in one dispatch renumbers those after it."""
    times: list[dict[str, float]] = [collections.defaultdict(float) for _ in range(2)]
    for profile, seconds in zip((old, now), times, strict=True):
        for each in profile.dispatches:
            seconds[re.sub(r"^.*?_dispatch_\d+_", "", each.name)] += each.seconds
    base, new = times
    least = _MOVED_SHARE * max(sum(base.values()), sum(new.values()))
    found = [Figure(case, name, "s", base[name], new[name]) for name in {*base, *new}]
    found = [x for x in found if abs(x.new - x.base) >= max(least, 0.2 * x.base)]
    return sorted(found, key=lambda each: -abs(each.new - each.base))[:5]
