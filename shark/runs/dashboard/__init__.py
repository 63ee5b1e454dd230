"""The dashboard of some stored runs: each night's verdict, and the files that it links to.

`history.py` follows each case over the nights, `works.py` says what works, and
`shark/report/site/` writes the pages.
"""

import collections
import contextlib
import dataclasses
import re
import shutil
import tempfile
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import TypeVar

from shark.report import site
from shark.runs import attachments, changes
from shark.runs.archive import DATED, Stored, numbered
from shark.runs.dashboard import history, works
from shark.runs.nightly.bases import read_night
from shark.runs.record import REDUCED, faults, log_names, read_run
from shark.schema.changes import UNDECIDED, CaseChange, Changes
from shark.schema.hunt import Hunt
from shark.schema.night import FORMAT, MAX_REDUCED_BYTES, Night, ReducedFolder, ReducedIndex
from shark.schema.result import CaseResult, Record
from shark.schema.site import NightView, WorksView
from shark.system.files import FormatError, decode, key_of

T = TypeVar("T")

NIGHTS = 90  # shown by default


def build_dashboard(
    runs: Sequence[Stored],
    analysis: Path | None,
    folder: Path,
    hunt: Path | None = None,
    architectures: Path | None = None,
) -> int:
    """`runs` are oldest first. Returns how many are shown: a damaged earlier one is skipped.

    The folders `hunt` and `architectures` take the place of the newest that a run has stored.
    """
    with site.writing_site(folder) as staged:
        newest = runs[-1].read() if runs else None
        _write_works(staged, runs, newest.results if newest else [], hunt, architectures)
        return _write_nights(staged, runs, newest, analysis) if newest else 0


def _write_nights(
    staged: Path, runs: Sequence[Stored], newest: Record, analysis: Path | None
) -> int:
    timelines = history.Timelines(list)
    index: dict[str, dict[str, object]] = {}
    base_name, base = "", None  # the last complete night
    last: dict[str, CaseResult] = {}  # of each case, since a night may have had only some
    for stored in runs:  # each is read in its turn, since together they may not fit memory
        is_newest = stored is runs[-1]
        if not (record := newest if is_newest else stored.read_or_skip()):
            continue
        name, night = _name_of(stored, index), read_night(stored)
        found, files = _changes(base, last, record, night), site.night_folder(staged, name)
        view = NightView(
            name=name,
            record=record,
            reasons=_reasons(record, night),
            notes=_notes(night),
            base=base_name,
            changes=found,
            cases=history.add_night(timelines, name, record, found, night),
            links=_copy_files(stored, record.results, files, known_too=is_newest),
        )
        index[name] = site.write_night(staged, view, analysis if is_newest else None)
        if record.run.finished:
            base_name, base = name, record
            last |= {x.id: x for x in record.results if not changes.failed_otherwise(x)}
    readings = {case: [x.reading for x in points] for case, points in timelines.items()}
    steps = {case: history.speed_steps(points) for case, points in timelines.items()}
    site.write_index(staged, list(index.values()), readings, steps)
    site.write_exports(staged, view)
    return len(index)


def _write_works(
    staged: Path,
    runs: Sequence[Stored],
    models: Sequence[CaseResult],
    hunt_folder: Path | None,
    architectures_folder: Path | None,
) -> None:
    """`models` are the newest run's. With no hunt and no architectures, there is no such page."""
    hunt: Hunt | None
    architectures: list[CaseResult] | None
    with tempfile.TemporaryDirectory() as scratch:
        if hunt_folder:
            hunt_night, hunt = "", attachments.read_hunt(hunt_folder)
        else:
            hunt_folder = Path(scratch)
            hunt_night, hunt = _newest(runs, lambda x: attachments.unpack_hunt(x, Path(scratch)))
        if architectures_folder:
            night, architectures = "", read_run(architectures_folder).results
        else:
            night, architectures = _newest(runs, attachments.stored_architectures)
        listed = architectures or [x for x in models if x.source.startswith("config:")]
        if not (hunt or listed):
            return
        facts = works.facts(hunt, hunt_night, listed, night)
        hunt = hunt or Hunt()
        causes = works.ranked_causes(hunt, [*(architectures or ()), *models])
        links = _copy_reports(hunt, hunt_folder, site.works_folder(staged))
    view = WorksView(
        facts=facts,
        has_nights=bool(runs),
        causes=[dataclasses.replace(x, links=links.get(x.key, {})) for x in causes],
        architectures=works.architecture_lines(listed, causes),
        operators=works.operator_lines(hunt),
    )
    site.write_works(staged, view)


def _newest(runs: Sequence[Stored], read: Callable[[Stored], T | None]) -> tuple[str, T | None]:
    """What `read` finds in the last run that has it, after that run's name."""
    found = ((stored.name, read(stored)) for stored in reversed(runs))
    return next(((name, each) for name, each in found if each), ("", None))


def _copy_reports(hunt: Hunt, hunt_folder: Path, folder: Path) -> dict[str, dict[str, str]]:
    """For each cause, as `_copy_files` does for a case. A report from outside is left out."""
    links = {}
    for name, cause in hunt.causes.items():
        report = (hunt_folder / cause.report).resolve()
        if cause.state == "open" and hunt_folder.resolve() in report.parents:
            with contextlib.suppress(OSError):
                files = _pack_report(report, folder, name)
                links[name] = {"The bug report": files[0], "The reduced reproducer": files[1]}
    return links


def _name_of(stored: Stored, taken: Collection[str]) -> str:
    """A folder of results is named as its upload would be."""
    run, stem = stored.run, stored.name
    if not DATED.fullmatch(stem):
        stem = f"{run.started[:10]}_{run.commit[:7]}".removesuffix("_")
    return next(name for name in numbered(stem) if name not in taken)


def _notes(night: Night | None) -> tuple[str, ...]:
    if not night:
        return ("This run stored no verdict, so speed has no part in its colour.",)
    return night.changes.notes if night.changes else ()


def _reasons(record: Record, night: Night | None) -> tuple[str, ...]:
    """The stored verdict's, and any more that the results' own lines give."""
    reasons = list(night.problems) if night else []
    if not record.run.green:
        found = faults(dataclasses.replace(record.run, shard=None), record.results)
        reasons += found or ["its run.json says that it is not green"]
    return tuple(dict.fromkeys(reasons))


def _changes(
    base: Record | None, last: dict[str, CaseResult], record: Record, night: Night | None
) -> Changes | None:
    """Since the last complete night. The night's own verdict has the last word on speed."""
    judged = night.changes if night else None
    if not base:
        return judged
    before = {x.id: x for x in base.results}
    before |= {x.id: last[x.id] for x in record.results if x.id in last}
    found = changes.between(Record(base.run, list(before.values())), record)
    if not judged:
        return found
    # Only the night knew which cases were chosen, and so which have vanished.
    cases = {x.id: x for x in found.cases if x.finding != "vanished"}
    for case in judged.cases:
        cases[case.id] = _as_judged(cases[case.id], case) if case.id in cases else case
    return dataclasses.replace(found, cases=tuple(cases.values()), problems=judged.problems)


def _as_judged(case: CaseChange, judged: CaseChange) -> CaseChange:
    if judged.finding == "vanished" or judged.new == changes.FAILED_IN_TIMING:
        return judged
    latency = judged.latency
    if latency and latency.verdict in UNDECIDED and not latency.base and case.latency:
        # It could not be timed in pairs. It may be far slower, and the reader should see that.
        note = f"by stored timings, since the last complete night; {latency.note}"
        latency = dataclasses.replace(case.latency, verdict=latency.verdict, note=note)
    return dataclasses.replace(case, latency=latency, moved=judged.moved)


def _copy_files(
    stored: Stored, results: Sequence[CaseResult], folder: Path, known_too: bool
) -> dict[str, dict[str, str]]:
    """For each case, its files' names in `folder` by their titles. What is lost gets no link."""
    links: dict[str, dict[str, str]] = collections.defaultdict(dict)

    def download(name: str, target: Path) -> None:
        stored.remote.download(f"{stored.folder}{name}", target, MAX_REDUCED_BYTES)

    for result in results:
        if (result.red or known_too) and log_names([result]):
            with contextlib.suppress(FileNotFoundError, FormatError):
                # As .txt, which a browser shows, and never runs.
                download(result.log, folder / (name := f"{key_of(result.id)[:16]}.txt"))
                links[result.id]["The full log"] = name
    for item in _reduced_folders(stored) if any(result.red for result in results) else ():
        with (
            contextlib.suppress(FileNotFoundError, FormatError),
            tempfile.TemporaryDirectory() as at,
        ):
            for file in item.files:
                download(f"reduced/{item.folder}/{file}", Path(at, file))
            report, reproducer = _pack_report(Path(at), folder, item.folder)
            for case in item.cases:
                links[case][f"The bug report ({item.lines} lines of MLIR)"] = report
                links[case]["The reduced reproducer"] = reproducer
    return links


def _pack_report(reproducer: Path, folder: Path, name: str) -> tuple[str, str]:
    """Returns the names in `folder` of its report, and of all of it."""
    stem = f"reduced-{key_of(name)[:16]}"
    (reproducer / "repro.sh").chmod(0o755)
    shutil.copyfile(reproducer / "README.md", folder / f"{stem}.txt")
    shutil.make_archive(str(folder / stem), "zip", reproducer)
    return f"{stem}.txt", f"{stem}.zip"


def _reduced_folders(stored: Stored) -> list[ReducedFolder]:
    """Results may come from anyone, so a name that would leave its folder is left out."""
    index = stored.document(REDUCED, lambda data, what: decode(data, ReducedIndex, FORMAT, what))
    return [
        item
        for item in (index.items if index else ())
        if not any(re.search(r"[/\\]|^\.\.$", name) for name in (item.folder, *item.files))
    ]
