"""A campaign's trials as Markdown."""

import collections

from benchmarks.mutants.campaign import BROKEN, EQUIVALENT, MISSED, RED, RED_ANYWAY
from benchmarks.mutants.mutators import CONTROL, KINDS
from benchmarks.mutants.probes import THRESHOLD
from shark.text import first_line

TARGET = 0.99


def _mutants(trials):
    return [trial for trial in trials if trial.mutation.kind != CONTROL]


def _controls(trials):
    return [trial for trial in trials if trial.mutation.kind == CONTROL]


def _counts(trials):
    return collections.Counter(trial.verdict for trial in trials)


def meets_target(trials):
    mutants, controls = _counts(_mutants(trials)), _counts(_controls(trials))
    enough = mutants[RED] >= TARGET * (mutants[RED] + mutants[MISSED])
    return enough and not controls[RED] + controls[RED_ANYWAY]


def _table(heading, groups):
    lines = [
        f"| {heading} | Change the answer | Red | Missed | Equivalent | Red anyway | Broken |",
        "|---|--:|--:|--:|--:|--:|--:|",
    ]
    for name, trials in groups.items():
        counts = _counts(trials)
        cells = [counts[verdict] for verdict in (RED, MISSED, EQUIVALENT, RED_ANYWAY, BROKEN)]
        if trials:
            lines.append(f"| {name} | {cells[0] + cells[1]} | {' | '.join(map(str, cells))} |")
    return "\n".join(lines)


def _headline(trials):
    mutants, controls = _counts(_mutants(trials)), _counts(_controls(trials))
    changed = mutants[RED] + mutants[MISSED]
    share = f" ({mutants[RED] / changed:.2%})" if changed else ""
    exact = sum(x.verdict == EQUIVALENT and x.distance == 0 for x in _mutants(trials))
    return (
        f"{mutants[RED]} of {changed} mutants that change the answer are red{share}. "
        f"{controls[RED] + controls[RED_ANYWAY]} of {controls.total()} controls are red, "
        f"and {controls[BROKEN]} did not compile or run. "
        f"{exact} of {mutants[EQUIVALENT]} equivalent mutants gave the very same values."
    )


def _slight(trials):
    """At a narrow type, the share if a change that rounding could explain counts too."""
    moved = _counts(x for x in _mutants(trials) if (x.distance or 0) > THRESHOLD)
    if not moved[EQUIVALENT] + moved[RED_ANYWAY]:
        return ""
    red = moved[RED] + moved[RED_ANYWAY]
    return f"Of the {moved.total()} that move any output by over {THRESHOLD:g}, {red} are red."


def report(trials):
    mutants = _mutants(trials)
    by_kind = {kind: [x for x in mutants if x.mutation.kind == kind] for kind in KINDS}
    by_entry = {}
    for trial in mutants:
        by_entry.setdefault(trial.entry, []).append(trial)
    broken = [
        f"- broken, {x.entry}: {x.mutation}; {first_line(x.message)}"
        for x in _controls(trials)
        if x.verdict == BROKEN
    ]
    misses = [
        f"- {kind}, {x.entry}: {x.mutation}; off by {x.distance:.1e} on probe {x.probe}"
        for kind, each in by_kind.items()
        for x in each
        if x.verdict == MISSED
    ]
    parts = [
        _table("Kind", {**by_kind, "all": mutants}),
        _table("Entry", by_entry),
        "\n".join(misses + broken),
        _headline(trials),
        _slight(trials),
    ]
    return "\n\n".join(filter(None, parts))
