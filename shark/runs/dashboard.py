"""The dashboard of some stored runs."""

from collections.abc import Sequence
from pathlib import Path

from shark.report.site import write_site
from shark.runs import changes
from shark.runs.archive import Stored

NIGHTS = 90  # shown by default


def build_dashboard(runs: Sequence[Stored], analysis: Path | None, folder: Path) -> None:
    """`runs` are oldest first. Each is read in its turn, since together they may not fit memory."""
    changed = changes.between(runs[-2].read(), runs[-1].read()) if len(runs) > 1 else None
    write_site(((each.name, each.read()) for each in runs), changed, analysis, folder)
