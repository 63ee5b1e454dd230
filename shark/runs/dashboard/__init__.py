"""The dashboard of some stored runs: all that it says is worked out here, night by night.

    verdicts.py   a night's colour, its reasons, and what has changed
    history.py    each case over the nights
    commands.py   what a reader can type to see a fault, or to find its start
    files.py      logs and reduced reproducers, copied into the site

`shark/report/site/` writes it down.
"""

import itertools
from collections.abc import Collection, Sequence
from pathlib import Path

from shark.report.site import CaseExtras, Site
from shark.runs.archive import DATED, Stored
from shark.runs.dashboard import commands, files
from shark.runs.dashboard.history import History
from shark.runs.dashboard.verdicts import Judge
from shark.runs.nightly.bases import read_night
from shark.schema.site import NightCard

NIGHTS = 90  # shown by default


def build_dashboard(runs: Sequence[Stored], analysis: Path | None, folder: Path) -> int:
    """`runs` are oldest first. Returns how many are shown: a damaged earlier one is skipped."""
    newest = runs[-1].read()
    site, judge, history = Site(folder), Judge(), History()
    for stored in runs:  # each is read in its turn, since together they may not fit memory
        is_newest = stored is runs[-1]
        if not (record := newest if is_newest else stored.read_or_skip()):
            continue
        run, name = record.run, _name_of(stored, history.nights)
        verdict = judge.verdict(name, record, read_night(stored))
        card = NightCard(
            name,
            run.started,
            run.commit,
            run.versions.get("iree-compile", ""),
            commands.iree_of(run),
            green=not verdict.reasons,
            finished=run.finished,
        )
        stories = history.add(card, record, verdict)
        links = files.copy(stored, record.results, site.folder_of(name), known_too=is_newest)
        extras = {
            x.id: CaseExtras(stories.get(x.id), commands.again(x, run), links.get(x.id, {}))
            for x in record.results
        }
        site.add_night(card, verdict, record, extras, analysis if is_newest else None)
    site.close(list(history.nights.values()), history.readings, history.steps(), verdict, newest)
    return len(history.nights)


def _name_of(stored: Stored, taken: Collection[str]) -> str:
    """A folder of results is named as its upload would be."""
    run, stem = stored.run, stored.name
    if not DATED.fullmatch(stem):
        stem = f"{run.started[:10]}_{run.commit[:7]}".removesuffix("_")
    names = itertools.chain([stem], (f"{stem}.{n}" for n in itertools.count(2)))
    return next(name for name in names if name not in taken)
