"""The end of a night: merge, compare, report, upload, and move `latest`."""

from collections.abc import Callable, Sequence
from pathlib import Path

from shark.errors import SharkError, UsageError
from shark.report import comparison, terminal
from shark.runs import archive, changes, promotion, record
from shark.runs.dashboard import NIGHTS, build_dashboard
from shark.runs.merge import merge
from shark.schema.result import Record
from shark.settings import Settings
from shark.store import snapshots
from shark.store.remote import Remote
from shark.text import escape_markdown


def close(
    settings: Settings,
    parts: Sequence[Path],
    expected: int,
    snapshot: str,
    folder: Path,
    say: Callable[[str], None],
) -> list[str]:
    """Returns why the night is red. Its results are uploaded either way."""
    records = [record.read_run(part) for part in parts if (part / record.RUN).exists()]
    if not records:
        raise SharkError("no part of the night left any results")
    tonight = merge(records, expected)
    run, results = tonight
    out = folder / "results"
    record.write_merged(out, tonight, parts)
    stored = archive.find_runs([settings.upload_url], required=False) if settings.upload_url else []
    earlier = [each for each in stored if each.run.started < run.started]
    problems = promotion.faults(run, results)
    if _regressed(archive.last_good(earlier, run), tonight, out / record.SUMMARY, say):
        problems.append("it regressed against the last good night")
    build_dashboard([*earlier, *archive.find_runs([str(out)])][-NIGHTS:], None, folder / "site")
    say(f"dashboard: {folder / 'site/index.html'}")
    if settings.upload_url:
        say(f"uploaded: {archive.upload(out, settings.upload_url, settings.ci_sha)}")
    if snapshot and not problems:
        problems = _promote(settings.tank_url, snapshot, tonight)
        say("latest was not moved" if problems else f"latest is now {snapshot}")
    return problems


def _regressed(
    base: archive.Stored | None, tonight: Record, summary: Path, say: Callable[[str], None]
) -> bool:
    run, results = tonight
    parts = [
        f"## The run is {'green' if run.green else 'red'}",
        *map(escape_markdown, run.problems),
    ]
    regressed, against = False, "There is no earlier good night to compare with."
    if base:
        found = changes.between(base.read(), tonight)
        say(f"against {base.name}: {comparison.changes_text(found)}")
        text = comparison.changes_text(found, markdown=True)
        regressed, against = found.regressed, f"Against {escape_markdown(base.name)}: {text}"
    parts += [against, "### Models", terminal.grid(results, markdown=True)]
    summary.write_text("\n\n".join(parts) + "\n", encoding="utf-8")
    return regressed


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
