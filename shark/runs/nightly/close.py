"""The end of a night: merge, compare, upload, move `latest`, and report."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from shark.catalog.read import read_rows
from shark.errors import SharkError, UsageError
from shark.report import comparison
from shark.report.night import accept_command, night_markdown
from shark.runs import archive, promotion, record
from shark.runs.base_results import base_results
from shark.runs.dashboard import NIGHTS, build_dashboard
from shark.runs.merge import merge
from shark.runs.nightly.timing import read_timings
from shark.runs.nightly.verdict import judge_night
from shark.schema.night import Night, TimedCase
from shark.schema.result import CaseResult, Record
from shark.settings import Settings
from shark.store import snapshots
from shark.store.remote import Remote
from shark.system.files import encode


class Closed(NamedTuple):
    night: Night
    results: list[CaseResult]
    earlier: list[archive.Stored]
    name: str  # that it was uploaded under, if it was


def close(
    settings: Settings,
    parts: Sequence[Path],
    expected: int,
    snapshot: str,
    folder: Path,
    threshold: float,
    say: Callable[[str], None],
) -> Closed:
    """The night's results are uploaded, whether it is green or red."""
    records = {part: record.read_run(part) for part in parts if (part / record.RUN).exists()}
    if not records:
        raise SharkError("no part of the night left any results")
    tonight, out = merge(list(records.values()), expected), folder / "results"
    timed: dict[str, TimedCase] = {}
    for part, (run, _) in records.items():
        timed |= read_timings(part, run.started)
    record.write_merged(out, tonight, parts)
    stored = archive.find_runs([settings.upload_url], required=False) if settings.upload_url else []
    earlier = [each for each in stored if each.run.started < tonight.run.started]
    base = base_results(earlier, tonight)
    rows = read_rows(settings.models) if settings.models.exists() else []
    listed = {(row.name, row.framework) for row in rows}
    night = judge_night(tonight, base[1] if base else None, timed, listed, threshold)
    candidate = None
    if snapshot and not night.problems:
        candidate, against = _vouch(settings.tank_url, snapshot, tonight)
        night = dataclasses.replace(night, problems=tuple(against))
    (out / record.VERDICT).write_bytes(encode(night))
    summary = night_markdown(night, tonight.results, base[0].name if base else "", settings)
    (out / record.SUMMARY).write_text(summary, encoding="utf-8")
    if base and night.changes:
        say(f"against {base[0].name}: {comparison.changes_text(night.changes)}")
    if command := accept_command(night, settings):
        say(f"if a slowdown is meant, accept it: {command}")
    uploaded = ""
    if settings.upload_url:
        uploaded = archive.upload(out, settings.upload_url, settings.ci_sha)
        say(f"uploaded: {uploaded}")
    if candidate and not night.problems:
        snapshots.move_latest(Remote(settings.tank_url, writing=True), candidate)
        say(f"latest is now {snapshot}")
    elif snapshot:
        say("latest was not moved")
    return Closed(night, tonight.results, earlier, uploaded.rpartition("/")[2])


def report(closed: Closed, folder: Path, say: Callable[[str], None]) -> None:
    """Tonight has the name that it was uploaded under, so that links to it last."""
    [tonight] = archive.find_runs([str(folder / "results")])
    tonight = dataclasses.replace(tonight, name=closed.name or tonight.name)
    build_dashboard([*closed.earlier, tonight][-NIGHTS:], None, folder / "site")
    say(f"dashboard: {folder / 'site/index.html'}")


def _vouch(url: str, name: str, tonight: Record) -> tuple[snapshots.Snapshot, list[str]]:
    """The snapshot, and why latest may not move to it."""
    remote = Remote(url, writing=True)
    if not (snapshot := snapshots.read_snapshot(remote, name)):
        raise UsageError(f"{remote.label} has no snapshot {name}")
    against = promotion.objections(*tonight, snapshots.shapes_of(remote, snapshot))
    # A row that failed to build earlier in the night may have been built by the tests.
    published = {"", *snapshot.entries.values()}
    against += [
        f"{name} lacks the entry of {x.label}" for x in tonight.results if x.entry not in published
    ]
    return snapshot, against
