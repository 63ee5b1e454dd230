"""What changed between two runs: for the terminal, as Markdown for a pull request, and as data."""

import collections
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from shark.schema.changes import (
    UNDECIDED,
    CaseChange,
    Changes,
    DispatchChanges,
    Figure,
    Finding,
    Latency,
    RatioEstimate,
)
from shark.text import code_block, escape_markdown, milliseconds, scaled, table

Rows = list[list[str]]  # of a table. The first is its header

# GitHub takes comments of up to 65,536 characters.
_MAX_CHARACTERS, _MAX_ITEMS, _MAX_MESSAGE, _MAX_NAMES = 60_000, 200, 400, 4
# For a finding or a verdict: the section that lists its cases, and its words in the headline.
_WORDS = {
    "new failure": ("New failures", "newly failing"),
    "mark no longer holds": ("Known failures that no longer hold", "no longer failing as marked"),
    "vanished": ("Vanished", "vanished"),
    "slower": ("Slower", "slower"),
    "not checked": ("Not checked on the new side", "not checked"),
    "not compared": ("Not compared, since the base could not be checked", "not compared"),
    "inconclusive": ("Undecided", None),
    "incomparable": ("Undecided", None),
    "fixed": ("Fixed", "fixed"),
    "faster": ("Faster", "faster"),
    "newly marked": ("Newly marked as known failures", "newly marked"),
    "fails on both sides": ("Failing on both sides, and so not new", "failing on both sides"),
    "identical": (None, "identical"),
    "compiles": (None, "compiled and not run"),
    "newly checked": (None, "with no base"),
}
_SECTIONS = {kind: title for kind, (title, _) in _WORDS.items() if title}
_COUNTED = {kind: words for kind, (_, words) in _WORDS.items() if words}
# By what factor a figure must change to be worth a line. For the others, any change is.
_LEAST_RATIO = {
    "largest error": 2,
    "module size": 1.02,
    "compile memory": 1.15,
    "run memory": 1.15,
    "compile time": 2,
}
_LEAST_COMPILE_SECONDS = 10


@dataclass(frozen=True)
class _Item:
    case: str
    summary: str
    details: list[str]
    command: str


def headline(changes: Changes) -> str:
    tried = [case for case in changes.cases if case.finding != "skipped"]
    red = [case for case in tried if case.red]
    undecided = [
        case
        for case in tried
        if case.verdict in UNDECIDED or case.finding in ("not checked", "not compared")
    ]
    if red:
        text = f"Regressed in {_share(len(red), len(tried))}"
    elif changes.problems:
        text = "Failed"
    elif undecided:
        text = f"Undecided in {_share(len(undecided), len(tried))}"
    else:
        compared = len(tried) - len(changes.with_finding("newly checked"))
        text = f"No regression in {_share(compared, compared)}"
    counts = collections.Counter(word for case in tried for word in (case.finding, case.verdict))
    if named := [f"{counts[kind]} {words}" for kind, words in _COUNTED.items() if counts[kind]]:
        text += f": {', '.join(named)}"
    doubt = _what_could_hide(changes.latencies) if changes.latencies else "speed was not compared"
    return "; ".join(filter(None, [text, doubt, *changes.problems[:_MAX_NAMES], *changes.notes]))


def _share(count: int, total: int) -> str:
    cases = "1 case" if total == 1 else f"{total} cases"
    return cases if count == total else f"{count} of {cases}"


def _what_could_hide(latencies: Sequence[Latency]) -> str:
    """How large a slowdown the timings have failed to rule out."""
    if undecided := [x for x in latencies if x.verdict in UNDECIDED]:
        timings = "1 timing is" if len(undecided) == 1 else f"{len(undecided)} timings are"
        return f"{timings} undecided, and {_hiding(undecided)}"
    # Stored timings call a change none on a far wider interval than paired ones do.
    wide = [x for x in latencies if x.verdict == "no change" and not x.pairs]
    return _hiding(wide) if wide else ""


def _hiding(latencies: Sequence[Latency]) -> str:
    ends = [x.shift.interval[1] for x in latencies if x.shift and x.shift.interval]
    if not ends:
        return "a slowdown of any size could be hiding"
    bound = f"up to {max(*ends, 1) - 1:.1%}"
    if unbounded := len(latencies) - len(ends):
        return f"a slowdown of any size could be hiding in {unbounded}, and of {bound} in the rest"
    return f"a slowdown of {bound} could be hiding"


def change_text(estimate: RatioEstimate) -> str:
    """The one form of a change in speed: +34.8% (+30.1% to +39.0%)"""
    text = f"{estimate.ratio - 1:+.1%}"
    if estimate.interval:
        low, high = estimate.interval
        text += f" ({low - 1:+.1%} to {high - 1:+.1%})"
    return text


def latency_text(latency: Latency) -> str:
    parts = []
    if latency.base and latency.shift:
        # The time follows from the ratio, which pairs give more exactly than they give either time.
        new = latency.base * latency.shift.ratio
        parts += [change_text(latency.shift), _times(latency.base, new)]
    if latency.pairs:
        parts.append(f"pairs: {len(latency.pairs)}")
    return "; ".join(filter(None, [", ".join(parts), latency.note]))


def _times(base: float, new: float) -> str:
    return f"{milliseconds(base)} ms → {milliseconds(new)} ms"


def paired_text(latency: Latency) -> str:
    doubt = f"; undecided: {_hiding([latency])}" if latency.verdict in UNDECIDED else ""
    return f"{latency.verdict}: {latency_text(latency)}{doubt}"


def changes_text(changes: Changes, markdown: bool = False) -> str:
    if markdown:
        limit = _MAX_ITEMS
        while len(text := _markdown(changes, limit)) > _MAX_CHARACTERS and limit:
            limit //= 2
        return text
    parts = [table(sides)] if (sides := _side_rows(changes)) else []
    for title, items in _sections(changes).items():
        lines = [title]
        for item in items:
            lines.append(f"  {item.case}: {item.summary}")
            lines += [textwrap.indent(x, "    ") for x in (*item.details, item.command) if x]
        parts.append("\n".join(lines))
    tables = _figure_tables(changes)
    if timed := [x for x in _unlisted(changes) if x.verdict in ("no change", "not slower")]:
        tables["Timed, and not slower"] = _case_rows(timed)
    parts += [f"{title}\n{textwrap.indent(table(rows), '  ')}" for title, rows in tables.items()]
    return "\n\n".join([*parts, headline(changes)]) + "\n"


def _markdown(changes: Changes, limit: int) -> str:
    """`limit` is the most cases in one section."""

    def more(count: int) -> list[str]:
        return [f"And {count - limit} more, in the JSON file."] if count > limit else []

    def short_table(rows: Rows) -> str:
        return "\n\n".join([table(rows[: 1 + limit], markdown=True), *more(len(rows) - 1)])

    parts = [f"## {escape_markdown(headline(changes))}"]
    if sides := _side_rows(changes):
        parts.append(table(sides, markdown=True))
    for title, items in _sections(changes).items():
        parts += [f"### {title}", *map(_item_markdown, items[:limit]), *more(len(items))]
    for title, rows in _figure_tables(changes).items():
        parts += [f"### {title}", short_table(rows)]
    if others := _unlisted(changes):
        folded = f"<details><summary>Other cases ({len(others)})</summary>"
        parts += [folded, short_table(_case_rows(others)), "</details>"]
    if changes.threshold and changes.false_alarm and any(x.pairs for x in changes.latencies):
        parts.append(
            f"A change counts from {100 * changes.threshold:g}%. The chance that any unchanged "
            f"case is called slower or faster is under {100 * changes.false_alarm:.4g}%."
        )
    return "\n\n".join(parts) + "\n"


def _item_markdown(item: _Item) -> str:
    lines = [f"- **{escape_markdown(item.case)}**: {escape_markdown(item.summary)}"]
    lines += [f"  - {escape_markdown(detail)}" for detail in item.details]
    if item.command:
        lines += ["", textwrap.indent(code_block(item.command), "  ")]
    return "\n".join(lines)


def _side_rows(changes: Changes) -> Rows:
    """A gate's two builds."""
    if not (changes.base and changes.new):
        return []
    rows = [["", "side", "compiler", "its digest", "runtime's digest"]]
    for role, side in (("base", changes.base), ("new", changes.new)):
        tools = side.toolchain
        digests = [digest[:12] or "unknown" for digest in (tools.compiler, tools.runtime)]
        rows.append([role, side.name, tools.version, *digests])
    return rows


def _sections(changes: Changes) -> dict[str, list[_Item]]:
    sections = collections.defaultdict(list)
    for kind, title in _SECTIONS.items():
        for case in changes.cases:
            if kind == case.finding:
                summary = f"{case.base} → {case.new}"
                details = [f"message: {case.message[:_MAX_MESSAGE]}"] if case.message else []
            elif kind == case.verdict and case.latency:
                summary, details = latency_text(case.latency), []
            else:
                continue
            details += [f"moved: {x.what}, {_times(x.base, x.new)}" for x in case.moved]
            if case.dispatches:
                details.append(f"code: {_differences(case.dispatches)}")
            sections[title].append(_Item(case.id, summary, details, case.command))
    return sections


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


def _notable_figures(changes: Changes) -> list[Figure]:
    found = []
    for figure in (figure for case in changes.cases for figure in case.figures):
        low, high = sorted((figure.base, figure.new))
        if figure.what == "compile time" and high - low < _LEAST_COMPILE_SECONDS:
            continue
        if high > low * _LEAST_RATIO.get(figure.what, 1):
            found.append(figure)
    return found


def _figure_tables(changes: Changes) -> dict[str, Rows]:
    figures = _notable_figures(changes)
    groups = {
        "Size, memory and accuracy": [x for x in figures if x.what != "compile time"],
        "Compile times that are far apart (one compile each, and so not judged)": [
            x for x in figures if x.what == "compile time"
        ],
        "Other dispatches that moved": [x for case in _unlisted(changes) for x in case.moved],
    }
    header = ["case", "what", "base", "new"]
    return {title: [header, *map(_figure_row, group)] for title, group in groups.items() if group}


def _figure_row(figure: Figure) -> list[str]:
    def amount(value: float) -> str:
        if figure.unit == "s":
            return f"{milliseconds(value)} ms" if value < 1 else f"{value:.1f} s"
        if figure.unit:
            return scaled(value, figure.unit)
        return f"{value:.0f}" if float(value).is_integer() else f"{value:.3g}"

    return [figure.case, figure.what, amount(figure.base), amount(figure.new)]


def _unlisted(changes: Changes) -> list[CaseChange]:
    """The cases that were tried, and are in no section."""
    listed = {"skipped", *_SECTIONS}
    return [x for x in changes.cases if x.finding not in listed and x.verdict not in listed]


def _case_rows(cases: Sequence[CaseChange]) -> Rows:
    rows = [["case", "result", "change", "code"]]
    for case in cases:
        speed = latency_text(case.latency) if case.latency else ""
        code = _differences(case.dispatches) if case.dispatches else ""
        rows.append([case.id, case.verdict or case.finding, speed, code])
    return rows


def changes_data(changes: Changes) -> dict[str, object]:
    """The cases, and then lists of them by kind, for a script that wants only one."""

    def outcomes(*findings: Finding) -> list[dict[str, str]]:
        cases = changes.with_finding(*findings)
        return [{"case": x.id, "base": x.base, "new": x.new, "message": x.message} for x in cases]

    return vars(changes) | {
        "new_failures": outcomes("new failure", "mark no longer holds"),
        "newly_marked": outcomes("newly marked"),
        "fixes": outcomes("fixed"),
        "vanished": outcomes("vanished"),
        "latency": changes.latencies,
        "figures": _notable_figures(changes),
        "dispatches": [figure for case in changes.cases for figure in case.moved],
    }
