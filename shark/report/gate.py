"""A gate's report: for the terminal, and as Markdown to post on a pull request."""

import collections
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from shark.report.comparison import figure_rows, latency_rows, shift_text, what_could_hide
from shark.schema.changes import UNDECIDED
from shark.schema.gate import DispatchChanges, Gate, GateCase, GateSide
from shark.text import code_block, escape_markdown, milliseconds, table

# GitHub takes comments of up to 65,536 characters.
_MAX_CHARACTERS, _MAX_ITEMS, _MAX_MESSAGE, _MAX_NAMES = 60_000, 200, 400, 4
# Each finding or verdict that gets a section, with its title and its word in the headline.
_SECTIONS = {
    "new failure": ("New failures", "newly failing"),
    "mark no longer holds": ("Known failures that no longer hold", "no longer failing as marked"),
    "slower": ("Slower", "slower"),
    "not checked": ("Not checked", "not checked"),
    "inconclusive": ("Undecided", ""),
    "incomparable": ("Undecided", ""),
    "fixed": ("Fixed", "fixed"),
    "faster": ("Faster", "faster"),
    "newly marked": ("Newly marked as known failures", "newly marked"),
    "fails on both sides": ("Failing on both sides, and so not new", "failing on both sides"),
}


@dataclass(frozen=True)
class _Item:
    case: str
    summary: str
    details: list[str]
    command: str


def headline(gate: Gate) -> str:
    counts = collections.Counter(word for x in gate.cases for word in (x.finding, x.verdict))
    tried = len(gate.cases) - counts["skipped"]
    if any(case.red for case in gate.cases):
        verdict = "Regressed"
    elif gate.problems:
        verdict = "Failed"
    elif any(counts[word] for word in (*UNDECIDED, "not checked")):
        verdict = "Undecided"
    else:
        verdict = "No regression"
    named = [f"{counts[x]} {word}" for x, (_, word) in _SECTIONS.items() if word and counts[x]]
    for kind, word in (("identical", "identical"), ("compiles", "compiled and not run")):
        if counts[kind]:
            named.append(f"{counts[kind]} {word}")
    text = f"{verdict} in {tried} case{'' if tried == 1 else 's'}"
    if named:
        text += f": {', '.join(named)}"
    doubt = what_could_hide([case.latency for case in gate.cases if case.latency])
    return "; ".join(filter(None, [text, doubt, *gate.problems[:_MAX_NAMES]]))


def gate_text(gate: Gate) -> str:
    parts = [table(_side_rows(gate))]
    for title, items in _findings(gate).items():
        lines = [title]
        for item in items:
            lines.append(f"  {item.case}: {item.summary}")
            lines += [textwrap.indent(x, "    ") for x in (*item.details, item.command) if x]
        parts.append("\n".join(lines))
    for title, rows in {**_changes(gate), **_other_timings(gate)}.items():
        parts.append(f"{title}\n{textwrap.indent(table(rows), '  ')}")
    return "\n\n".join([*parts, headline(gate)]) + "\n"


def gate_markdown(gate: Gate) -> str:
    limit = _MAX_ITEMS
    while len(text := _markdown(gate, limit)) > _MAX_CHARACTERS and limit:
        limit //= 2
    return text


def _markdown(gate: Gate, limit: int) -> str:
    """`limit` is the most cases in one section."""

    def more(count: int) -> list[str]:
        return [f"And {count - limit} more, in gate.json."] if count > limit else []

    def short_table(rows: list[list[str]]) -> str:
        return "\n\n".join([table(rows[: 1 + limit], markdown=True), *more(len(rows) - 1)])

    parts = [f"## {escape_markdown(headline(gate))}", table(_side_rows(gate), markdown=True)]
    for title, items in _findings(gate).items():
        parts += [f"### {title}", *map(_item_markdown, items[:limit]), *more(len(items))]
    for title, rows in _changes(gate).items():
        parts += [f"### {title}", short_table(rows)]
    for title, rows in {**_other_timings(gate), **_rest(gate)}.items():
        folded = f"<details><summary>{title} ({len(rows) - 1})</summary>"
        parts += [folded, short_table(rows), "</details>"]
    if any(case.latency and case.latency.pairs for case in gate.cases):
        parts.append(
            f"A change counts from {100 * gate.threshold:g}%. All the intervals hold together, "
            f"with {100 * (1 - gate.false_alarm):.4g}% confidence."
        )
    return "\n\n".join(parts) + "\n"


def _item_markdown(item: _Item) -> str:
    lines = [f"- **{escape_markdown(item.case)}**: {escape_markdown(item.summary)}"]
    lines += [f"  - {escape_markdown(detail)}" for detail in item.details]
    if item.command:
        lines += ["", textwrap.indent(code_block(item.command), "  ")]
    return "\n".join(lines)


def _side_rows(gate: Gate) -> list[list[str]]:
    def row(role: str, side: GateSide) -> list[str]:
        tools = side.toolchain
        digests = [digest[:12] or "unknown" for digest in (tools.compiler, tools.runtime)]
        return [role, side.name, tools.version, *digests]

    header = ["", "side", "compiler", "its digest", "runtime's digest"]
    return [header, row("base", gate.base), row("new", gate.new)]


def _findings(gate: Gate) -> dict[str, list[_Item]]:
    sections = collections.defaultdict(list)
    for word, (title, _) in _SECTIONS.items():
        for case in gate.cases:
            if word == case.finding:
                sections[title].append(_outcome_item(case))
            elif word == case.verdict:
                sections[title].append(_latency_item(case))
    return sections


def _outcome_item(case: GateCase) -> _Item:
    details = [f"message: {case.message[:_MAX_MESSAGE]}"] if case.message else []
    if case.dispatches:
        details.append(f"code: {_differences(case.dispatches)}")
    return _Item(case.id, f"{case.base} → {case.new}", details, case.command)


def _latency_item(case: GateCase) -> _Item:
    assert case.latency
    timed = case.latency
    summary = timed.note
    if timed.pairs:
        times = f"{milliseconds(timed.base)} ms → {milliseconds(timed.new)} ms"
        summary = f"{shift_text(timed.shift)}, {times}, pairs: {len(timed.pairs)}"
    details = [
        f"moved: {x.what}, {milliseconds(x.base)} ms → {milliseconds(x.new)} ms" for x in case.moved
    ]
    if case.dispatches:
        details.append(f"code: {_differences(case.dispatches)}")
    return _Item(case.id, summary, details, case.command)


def _differences(found: DispatchChanges) -> str:
    kinds = {"changed": found.changed, "new": found.added, "gone": found.removed}
    parts = [f"{len(names)} {word} ({_some(names)})" for word, names in kinds.items() if names]
    if not parts:
        return "no dispatch differs before LLVM or the linker"
    return f"dispatches: {', '.join(parts)}, {found.same} the same"


def _some(names: Sequence[str]) -> str:
    """Initializers run once, at load, so they come last."""
    ordered = sorted(names, key=lambda name: name.startswith("_"))
    short = list(dict.fromkeys(name.rpartition("_dispatch_")[2] for name in ordered))
    return ", ".join(short[:_MAX_NAMES]) + (", …" if short[_MAX_NAMES:] else "")


def _changes(gate: Gate) -> dict[str, list[list[str]]]:
    figures = [each for case in gate.cases for each in case.figures if each.notable]
    return {"Size, memory, accuracy and compile cost": figure_rows(figures)} if figures else {}


def _other_timings(gate: Gate) -> dict[str, list[list[str]]]:
    cases = {x.id: x for x in gate.cases if x.verdict in ("no change", "not slower")}
    header, *rows = latency_rows([case.latency for case in cases.values() if case.latency])
    for row in rows:
        changes = cases[row[0]].dispatches
        row[-1] = _differences(changes) if changes else "the same module"
    return {"Timed, and not slower": [[*header[:-1], "code"], *rows]} if rows else {}


def _rest(gate: Gate) -> dict[str, list[list[str]]]:
    rows = [
        [x.id, x.finding, _differences(x.dispatches) if x.dispatches else x.verdict]
        for x in gate.cases
        if x.finding in ("passes", "compiles", "known failure") and x.verdict in ("", "identical")
    ]
    return {"Checked, and not timed": [["case", "result", "code"], *rows]} if rows else {}
