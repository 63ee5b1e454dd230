"""A night's verdict, from its results, their bases and its paired timings. It reads nothing."""

import dataclasses
from collections.abc import Collection, Mapping

from shark.runs import changes, promotion
from shark.schema.changes import UNDECIDED, Changes, Latency
from shark.schema.night import FORMAT, Night, TimedCase
from shark.schema.result import Record


def judge_night(
    tonight: Record,
    base: Record | None,
    timed: Mapping[str, TimedCase],
    listed: Collection[tuple[str, str]],
    threshold: float,
) -> Night:
    """`listed` has the name and framework of each row of the list."""
    problems = promotion.faults(*tonight)
    found = _changes(tonight, base, timed, listed, threshold) if base else None
    if found:
        problems += [f"{x.case} has vanished: it is {x.new}" for x in found.vanished]
        problems += [
            f"{x.case} is slower, {x.note}" for x in found.latency if x.verdict == "slower"
        ]
    return Night(FORMAT, tuple(problems), found, dict(timed))


def _changes(
    tonight: Record,
    base: Record,
    timed: Mapping[str, TimedCase],
    listed: Collection[tuple[str, str]],
    threshold: float,
) -> Changes:
    selected = set(tonight.run.selected)
    # A case that was not chosen tonight has not vanished, so long as the list has its row.
    kept = [x for x in base.results if x.id in selected or (x.model, x.framework) not in listed]
    found = changes.between(Record(base.run, kept), tonight, threshold)
    paired = {name: _latency(case) for name, case in timed.items() if case.trials}
    stored = [
        dataclasses.replace(x, note=f"by stored timings {x.note}".strip())
        for x in found.latency
        if x.case not in paired
    ]
    moved = [x for x in found.dispatches if x.case not in paired]
    for name in paired:
        moved += next((trial.moved for trial in timed[name].trials if trial.moved), ())
    notes = list(found.notes)
    if left_out := len(base.results) - len(kept):
        notes.append(f"cases of the base night that were not selected: {left_out}")
    latency = [*paired.values(), *stored]
    return dataclasses.replace(found, latency=latency, dispatches=moved, notes=notes)


def _latency(case: TimedCase) -> Latency:
    """The worse of the timings against the base and the anchor."""
    slower = [x for x in case.trials if x.latency.verdict == "slower"]
    undecided = [x for x in case.trials if x.latency.verdict in UNDECIDED]
    trial = [*slower, *undecided, *case.trials][0]
    role = "its anchor, " if trial is case.against_anchor else ""
    notes = [f"against {role}{trial.reference}", trial.latency.note]
    if not trial.reference.has_flags_of(case.tonight):
        notes.append("the row's flags have changed since")
    return dataclasses.replace(trial.latency, note=": ".join(filter(None, notes)))
