"""A reproducer's summary, as Markdown for IREE's issue tracker."""

import re
from collections.abc import Mapping

from shark.schema.result import CaseResult
from shark.text import escape_markdown, table


def bug_report(result: CaseResult, versions: Mapping[str, str], command: str, alone: str) -> str:
    what = (
        f"fails at {result.stage}" if result.stage else "passes" if result.accuracy else "compiles"
    )
    facts = {
        "source": f"{result.source} {result.revision}".strip(),
        "device": result.device_name or f"{result.device}, compiled only",
        "tolerance": f"rtol={result.rtol:g}, atol={result.atol:g}",
        **versions,
    }
    message = re.sub(r"\n(full log:|column xfail_).*", "", result.message)
    parts = [
        f"### {escape_markdown(result.label)} {what}",
        *([_fenced(message)] if result.stage else []),
        "Compile command:",
        _fenced(command),
        *(["This dispatch fails by itself:", _fenced(alone)] if alone else []),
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
