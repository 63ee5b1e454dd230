"""Views of a comparison, for the terminal and as Markdown."""

import collections
import statistics

from shark.bench.paired import Paired
from shark.schema.changes import Changes, Figure, OutcomeChange, Shift
from shark.text import escape_markdown, milliseconds, scaled, table

_ORDER = ("slower", "faster", "inconclusive", "incomparable", "no change")


def changes_text(changes: Changes, markdown: bool = False) -> str:
    latency = [
        [x.case, x.verdict, *map(milliseconds, (x.base, x.new)), shift_text(x.shift), x.note]
        for x in sorted(changes.latency, key=lambda each: _ORDER.index(each.verdict))
    ]
    sections = {
        "New failures": _outcomes(changes.new_failures),
        "Vanished": _outcomes(changes.vanished),
        "Fixes": _outcomes(changes.fixes),
        "Newly marked as known failures": _outcomes(changes.newly_marked),
        "Latency": [["case", "verdict", "base ms", "new ms", "change", ""], *latency],
        "Dispatches that moved": _figures(changes.dispatches),
        "Other changes": _figures(changes.figures),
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
    verdict = "Regressed" if changes.regressed else "No regression"
    return "; ".join([f"{verdict} ({summary})", *changes.notes])


def shift_text(shift: Shift | None) -> str:
    if not shift:
        return "-"
    interval = " to ".join(f"{end - 1:+.1%}" for end in shift.interval or ()) or "too few samples"
    return f"{shift.ratio - 1:+.1%} ({interval})"


def paired_text(paired: Paired) -> str:
    base, new = (milliseconds(statistics.median(x)) for x in zip(*paired.pairs, strict=True))
    figures = f"{base} ms against {new} ms, over {len(paired.pairs)} pairs of processes"
    return f"{paired.verdict}: {shift_text(paired.shift)}; {figures}"


def _outcomes(outcomes: list[OutcomeChange]) -> list[list[str]]:
    return [
        ["case", "base", "new", ""],
        *([x.case, x.base, x.new, x.message[:200]] for x in outcomes),
    ]


def _figures(figures: list[Figure]) -> list[list[str]]:
    def show(value: float, unit: str) -> str:
        return f"{milliseconds(value)} ms" if unit == "s" else scaled(value, unit)

    rows = ([x.case, x.what, show(x.base, x.unit), show(x.new, x.unit)] for x in figures)
    return [["case", "what", "base", "new"], *rows]
