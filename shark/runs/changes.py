"""What changed between two runs."""

import collections
from collections.abc import Sequence

from shark.bench import significance
from shark.runs.figures import dispatches_that_moved, figures_that_changed
from shark.schema.changes import FORMAT, Changes, Latency, OutcomeChange
from shark.schema.result import NATIVE, CaseResult, Record, Timing
from shark.text import first_line


def between(base: Record, new: Record, threshold: float = significance.THRESHOLD) -> Changes:
    before = {result.id: result for result in base.results}
    after = {result.id: result for result in new.results}
    kinds = collections.defaultdict(list)
    for case in before | after:
        old, now = before.get(case), after.get(case)
        message = first_line(now.message) if now else ""
        kinds[_kind(old, now)].append(
            OutcomeChange(case, describe_outcome(old), describe_outcome(now), message)
        )
    both = [(before[case], after[case]) for case in after if case in before]
    figures, dispatches = [], []
    for old, now in both:
        if not _obstacle(old, now):
            figures += figures_that_changed(old, now)
            if old.profile and now.profile:
                dispatches += dispatches_that_moved(now.id, old.profile, now.profile)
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


def describe_outcome(result: CaseResult | None) -> str:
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
