"""The dashboard of some stored runs."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path

from shark.report.site import write_site
from shark.runs import changes
from shark.runs.archive import Stored
from shark.runs.nightly.bases import read_night
from shark.schema.result import Record

NIGHTS = 90  # shown by default


def build_dashboard(runs: Sequence[Stored], analysis: Path | None, folder: Path) -> int:
    """`runs` are oldest first. Returns how many are shown: a damaged earlier one is skipped."""
    *earlier, newest = runs
    tonight, previous = newest.read(), None
    while earlier and not (previous := earlier[-1].read_or_skip()):
        earlier.pop()
    changed = changes.between(previous, tonight) if previous else None
    night = read_night(newest)
    if changed and night and night.changes:  # its paired timings tell more than the stored ones
        changed = dataclasses.replace(changed, latency=night.changes.latency)
    shown = 1

    def records() -> Iterator[tuple[str, Record]]:
        """Each is read in its turn, since together they may not fit memory."""
        nonlocal shown
        for each in earlier:
            if found := each.read_or_skip():
                shown += 1
                yield each.name, found
        yield newest.name, tonight

    write_site(records(), changed, analysis, folder)
    return shown
