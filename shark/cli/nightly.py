"""shark nightly: the night's sequence on one machine, or its first and last step in a workflow."""

import argparse
import dataclasses
import functools
import shutil
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shark import settings as options
from shark.cli import arguments as shared
from shark.cli import entries
from shark.errors import SharkError, UsageError
from shark.settings import Settings

if TYPE_CHECKING:
    from shark.report.archive import Stored
    from shark.report.merge import Record

_SHARED = ("models", "tank_url", "upload_url", "local_tank_cache", "ci_sha")
_say = functools.partial(print, flush=True)


def declare(commands: Any) -> None:
    parser = shared.command(commands, "nightly", nightly, _SHARED)
    parser.add_argument("-m", "--tag", action="append", default=[], help="rows with this tag")
    text = "only build and publish the tank; writes the snapshot's name to DIR/snapshot"
    step = parser.add_mutually_exclusive_group()
    step.add_argument("--open", action="store_true", help=text)
    text = "only merge these results, compare, upload, move latest and report"
    step.add_argument("--close", nargs="*", type=Path, metavar="PART", help=text)
    parser.add_argument("--snapshot", default="", help="with --close: the one that was tested")
    text = "with --close: how many parts there must be"
    parser.add_argument("--parts", type=options.number(int, 1), metavar="N", help=text)
    shared.declare_output(parser, "shark_nightly")
    parser.add_argument(
        "rest", nargs="*", metavar="-- OPTION", help="further options for the tests"
    )


def nightly(arguments: argparse.Namespace) -> int:
    """Build the tank, test and time it, compare with the last good night, upload and report.

    The tank's latest moves only if all is green and complete. With no --tank_url or
    --upload_url, the steps that need it are left out.
    """
    settings, folder = options.from_options(arguments, ci=True), arguments.output.absolute()
    folder.mkdir(parents=True, exist_ok=True)
    if arguments.close is not None:
        return _close(settings, arguments.close, arguments.parts, arguments.snapshot, folder)
    snapshot = _open(settings, arguments.tag)
    (folder / "snapshot").write_text(f"{snapshot}\n")
    if arguments.open:
        return 0
    shutil.rmtree(part := folder / "part", ignore_errors=True)
    _test(settings, snapshot, arguments.tag, part, arguments.rest)
    return _close(settings, [part], 1, snapshot, folder)


def _open(settings: Settings, tags: Sequence[str]) -> str:
    """A row that cannot be built is left out, and then fails among the tests."""
    from shark.catalog.read import read_rows, select_rows
    from shark.cli.tanks import write_snapshot
    from shark.store.remote import Remote

    if not settings.tank_url:
        return ""
    rows, remote = (
        select_rows(read_rows(settings.models), (), tags),
        Remote(settings.tank_url, writing=True),
    )
    with ExitStack() as held:
        found, _ = entries.gather(
            rows, dataclasses.replace(settings, update_tank=True), held, entries.made
        )
        return write_snapshot(remote, found, settings).name


def _test(
    settings: Settings, snapshot: str, tags: Sequence[str], part: Path, rest: Sequence[str]
) -> None:
    from shark.plugin.standalone import main

    words = ["--benchmark", "--ci", "--shard=1/1", f"--results_dir={part}"]
    words += [f"--{name}={getattr(settings, name)}" for name in _SHARED]
    words += [f"--shark_prefix={snapshot or 'latest'}", "--update_tank", "-m", " or ".join(tags)]
    main([*words, *rest])


def _close(
    settings: Settings, parts: Sequence[Path], count: int | None, snapshot: str, folder: Path
) -> int:
    from shark.report import archive, record
    from shark.report.merge import merge
    from shark.report.site import write_site

    records = [record.read_run(part) for part in parts if (part / record.RUN).exists()]
    if not records:
        raise SharkError("no part of the night left any results")
    run, results = merge(records, expected=count or len(parts))
    record.write_run(out := folder / "results", run, results)
    earlier = (
        archive.find_runs([settings.upload_url], required=False) if settings.upload_url else []
    )
    regressed = _compare(archive.last_good(earlier), (run, results), out / "summary.md")
    problems = [
        *run.problems,
        *["a case is red"] * any(x.red for x in results),
        *["it regressed"] * regressed,
    ]
    problems += ["the run is not complete"] * (not run.finished)
    write_site(
        [*earlier[-89:], *archive.find_runs([str(out)])],
        None,
        shared.THRESHOLD / 100,
        folder / "site",
    )
    if settings.upload_url:
        _say(f"uploaded: {archive.upload(out, settings.upload_url, settings.ci_sha)}")
    if snapshot and not problems:
        problems = _promote(settings.tank_url, snapshot, (run, results))
    if problems:
        print(
            f"the night is red{', and latest stays' * bool(snapshot)}:",
            *problems[:10],
            sep="\n  ",
            file=sys.stderr,
        )
    _say(f"dashboard: {folder / 'site/index.html'}")
    return int(bool(problems))


def _compare(base: "Stored | None", tonight: "Record", summary: Path) -> bool:
    from shark.bench import changes
    from shark.report import comparison, terminal
    from shark.report.text import escape_markdown

    found = base and changes.between(base.read(), tonight, shared.THRESHOLD / 100)
    lines = [
        f"## The run is {'green' if tonight[0].green else 'red'}",
        *map(escape_markdown, tonight[0].problems),
    ]
    if base and found:
        _say(f"against {base.name}: {comparison.changes_text(found)}")
        lines += [
            f"Against {escape_markdown(base.name)}: {comparison.changes_text(found, markdown=True)}"
        ]
    else:
        lines += ["There is no earlier good night to compare with."]
    lines += ["### Models", terminal.grid(tonight[1], markdown=True)]
    summary.write_text("\n\n".join(lines) + "\n", encoding="utf-8")
    return bool(found and found.regressed)


def _promote(url: str, name: str, tonight: "Record") -> list[str]:
    from shark.store import snapshots
    from shark.store.remote import Remote
    from shark.verify.promotion import objections

    remote = Remote(url, writing=True)
    if not (snapshot := snapshots.read_snapshot(remote, name)):
        raise UsageError(f"{remote.label} has no snapshot {name}")
    if not (against := objections(*tonight, snapshots.shapes_of(remote, snapshot))):
        snapshots.move_latest(remote, snapshot)
        _say(f"latest is now {name}")
    return against
