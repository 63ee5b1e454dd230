"""Views of a comparison, for the terminal and as Markdown."""

import collections
import statistics
from collections.abc import Sequence

from shark.bench.paired import Paired
from shark.schema.changes import UNDECIDED, Changes, Figure, Latency, OutcomeChange, Shift
from shark.text import escape_markdown, milliseconds, scaled, table

_ORDER = (
    "slower",
    "faster",
    "inconclusive",
    "incomparable",
    "not slower",
    "no change",
    "identical",
)


def changes_text(changes: Changes, markdown: bool = False) -> str:
    sections = {
        "New failures": _outcomes(changes.new_failures),
        "Vanished": _outcomes(changes.vanished),
        "Fixes": _outcomes(changes.fixes),
        "Newly marked as known failures": _outcomes(changes.newly_marked),
        "Latency": latency_rows(changes.latency),
        "Dispatches that moved": figure_rows(changes.dispatches),
        "Other changes": figure_rows(changes.figures),
    }
    parts = [escape_markdown(headline(changes)) if markdown else headline(changes)]
    for title, rows in sections.items():
        if rows[1:]:
            parts.append(
                f"### {title}\n\n" + table(rows, True) if markdown else f"{title}\n{table(rows)}"
            )
    return "\n\n".join(parts) + "\n"


def headline(changes: Changes) -> str:
    counts = {
        "new failures": len(changes.new_failures),
        "vanished": len(changes.vanished),
        "fixes": len(changes.fixes),
        **collections.Counter(str(each.verdict) for each in changes.latency),
    }
    summary = ", ".join(f"{what}: {count}" for what, count in counts.items())
    undecided = any(each.verdict in UNDECIDED for each in changes.latency)
    verdict = "Regressed" if changes.regressed else "Undecided" if undecided else "No regression"
    doubt = what_could_hide(changes.latency) if changes.latency else "speed was not compared"
    return "; ".join(filter(None, [f"{verdict} ({summary})", doubt, *changes.notes]))


def what_could_hide(latencies: Sequence[Latency]) -> str:
    """How large a slowdown the timings have failed to rule out."""
    undecided = [x for x in latencies if x.verdict in UNDECIDED]
    if not undecided:
        # Stored timings call a change none on a far wider interval than paired ones do.
        wide = [x for x in latencies if x.verdict == "no change" and not x.pairs]
        return _hiding([x.shift for x in wide]) if wide else ""
    timings = "1 timing is" if len(undecided) == 1 else f"{len(undecided)} timings are"
    return f"{timings} undecided, and {_hiding([x.shift for x in undecided])}"


def _hiding(shifts: Sequence[Shift | None]) -> str:
    ends = [shift.interval[1] for shift in shifts if shift and shift.interval]
    if not ends:
        return "a slowdown of any size could be hiding"
    text = f"a slowdown of up to {max(*ends, 1) - 1:.1%} could be hiding"
    unbounded = len(shifts) - len(ends)
    return f"{text}, or of any size in {unbounded} of them" if unbounded else text


def latency_rows(latencies: Sequence[Latency]) -> list[list[str]]:
    rows = (
        [x.case, x.verdict, *map(milliseconds, (x.base, x.new)), shift_text(x.shift), x.note]
        for x in sorted(latencies, key=lambda each: _ORDER.index(each.verdict))
    )
    return [["case", "verdict", "base ms", "new ms", "change", ""], *rows]


def shift_text(shift: Shift | None) -> str:
    if not shift:
        return "-"
    interval = " to ".join(f"{end - 1:+.1%}" for end in shift.interval or ()) or "too few samples"
    return f"{shift.ratio - 1:+.1%} ({interval})"


def paired_text(paired: Paired) -> str:
    base, new = (milliseconds(statistics.median(x)) for x in zip(*paired.pairs, strict=True))
    figures = f"{base} ms against {new} ms, over {len(paired.pairs)} pairs of processes"
    doubt = f"; undecided: {_hiding([paired.shift])}" if paired.verdict in UNDECIDED else ""
    return f"{paired.verdict}: {shift_text(paired.shift)}; {figures}{doubt}"


def _outcomes(outcomes: list[OutcomeChange]) -> list[list[str]]:
    return [
        ["case", "base", "new", ""],
        *([x.case, x.base, x.new, x.message[:200]] for x in outcomes),
    ]


def figure_rows(figures: Sequence[Figure]) -> list[list[str]]:
    rows = ([x.case, x.what, _amount(x.base, x.unit), _amount(x.new, x.unit)] for x in figures)
    return [["case", "what", "base", "new"], *rows]


def _amount(value: float, unit: str) -> str:
    if unit == "s":
        return f"{milliseconds(value)} ms" if value < 1 else f"{value:.1f} s"
    if unit:
        return scaled(value, unit)
    return f"{value:.0f}" if float(value).is_integer() else f"{value:.3g}"
