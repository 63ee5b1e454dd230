"""The end of a night: merge, compare, report, upload, and move `latest`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from shark.catalog.read import read_rows
from shark.errors import SharkError, UsageError
from shark.report import comparison
from shark.report import terminal as terminal
from shark.report.night import accept_command, night_markdown
from shark.runs import archive, promotion, record
from shark.runs import changes as changes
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
from shark.text import escape_markdown as escape_markdown


class Closed(NamedTuple):
    night: Night
    results: list[CaseResult]
    problems: list[str]  # why the night is red, or latest did not move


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
    (out / record.VERDICT).write_bytes(encode(night))
    summary = night_markdown(night, tonight.results, base[0].name if base else "", settings)
    (out / record.SUMMARY).write_text(summary, encoding="utf-8")
    if base and night.changes:
        say(f"against {base[0].name}: {comparison.changes_text(night.changes)}")
    if command := accept_command(night, settings):
        say(f"if a slowdown is meant, accept it: {command}")
    build_dashboard([*earlier, *archive.find_runs([str(out)])][-NIGHTS:], None, folder / "site")
    say(f"dashboard: {folder / 'site/index.html'}")
    if settings.upload_url:
        say(f"uploaded: {archive.upload(out, settings.upload_url, settings.ci_sha)}")
    problems = list(night.problems)
    if snapshot and not problems:
        problems = _promote(settings.tank_url, snapshot, tonight)
        say("latest was not moved" if problems else f"latest is now {snapshot}")
    return Closed(night, tonight.results, problems)


def _promote(url: str, name: str, tonight: Record) -> list[str]:
    remote = Remote(url, writing=True)
    if not (snapshot := snapshots.read_snapshot(remote, name)):
        raise UsageError(f"{remote.label} has no snapshot {name}")
    against = promotion.objections(*tonight, snapshots.shapes_of(remote, snapshot))
    # A row that failed to build earlier in the night may have been built by the tests.
    published = {"", *snapshot.entries.values()}
    against += [
        f"{name} lacks the entry of {x.label}" for x in tonight.results if x.entry not in published
    ]
    if not against:
        snapshots.move_latest(remote, snapshot)
    return against
