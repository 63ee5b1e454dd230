"""A reproducer's summary, as Markdown for IREE's issue tracker."""

import re
from collections.abc import Mapping

from shark.schema.result import CaseResult
from shark.text import escape_markdown, table


def bug_report(
    result: CaseResult, diagnostic: str, versions: Mapping[str, str], command: str, alone: str
) -> str:
    """`alone` is the command of a dispatch that fails by itself, if there is one."""
    what = "passes" if result.accuracy else "compiles"
    if result.stage:
        what = f"fails at {result.stage}"
    facts = {
        "source": f"{result.source} {result.revision}".strip(),
        "device": result.device_name or f"{result.device}, compiled only",
        "tolerance": result.rule,
        **versions,
    }
    parts = [f"### {escape_markdown(result.label)} {what}"]
    if result.stage:
        parts.append(_fenced(diagnostic))
    parts += ["Compile command:", _fenced(command)]
    if alone:
        parts += ["This dispatch fails by itself:", _fenced(alone)]
    parts += [
        "`./repro.sh` has every command, and needs only IREE's tools on `PATH`. "
        "It exits with a status other than 0 while the fault remains.",
        table(
            [["", ""], *([name, value] for name, value in facts.items() if value)], markdown=True
        ),
    ]
    return "\n\n".join(parts) + "\n"


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}"
