"""shark nightly: the night's sequence on one machine, or its steps in a workflow. shark accept."""

import argparse
import dataclasses
import shutil
import sys
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from shark import settings as options
from shark.cli import arguments as shared
from shark.errors import SharkError, UsageError, as_shark_error
from shark.report.comparison import changes_text
from shark.report.exports import accept_command, architectures_lines, hunt_lines, section_markdown
from shark.runs import archive, attachments, record
from shark.schema import values
from shark.settings import Settings
from shark.store import lock, snapshots
from shark.store.remote import Remote
from shark.system.log import log
from shark.system.outputs import OutputFolder
from shark.text import first_line, redact

_SHARED = ("models", "tank_url", "upload_url", "local_tank_cache", "ci_sha")
_SWITCHES = ("upload_models", "single_writer")
_OF_THE_HUNT = ("models", "local_tank_cache", "device", "device_target", "iree_dir", "compile_only")


def declare(commands: Any) -> None:
    parser = shared.command(commands, "nightly", nightly, (*_SHARED, *_SWITCHES))
    shared.declare_tags(parser)
    text = "only build and publish the tank; writes the snapshot's name to DIR/snapshot"
    step = parser.add_mutually_exclusive_group()
    step.add_argument("--open", action="store_true", help=text)
    text = "only test and time, as one part of a night; the results go to DIR/part"
    step.add_argument("--run", dest="only_run", action="store_true", help=text)
    text = "only merge these results, compare, upload, move latest and report"
    step.add_argument("--close", nargs="*", type=Path, metavar="PART", help=text)
    text = "for a small disk: remove each row's entry and downloads once they are in the tank"
    shared.option(parser, "keep_nothing", action="store_true", help=text)
    parser.add_argument(
        "--snapshot", default="", help="with --run or --close: the tank's snapshot to test"
    )
    text = "with --run or --close: how many parts the night has"
    parser.add_argument("--parts", type=values.number(int, 1), metavar="N", help=text)
    text = (
        "where to keep builds of IREE, to time later nights against; they are run, so use only "
        "a store that you trust"
    )
    shared.option(parser, "builds_url", default="", metavar="URL", help=text)
    shared.declare_significance(parser, 600, "one part's paired timings")
    text = "seconds for reducing the night's new failures, or 0 for none (default: 600)"
    budget = {"type": values.number(float, 0), "default": 600, "metavar": "S"}
    shared.option(parser, "reduce_budget", help=text, **budget)
    text = "seconds of search for IREE's bugs, in DIR/hunt, as the night closes (default: 0, none)"
    shared.option(parser, "hunt_budget", help=text, **budget | {"default": 0})
    text = "the findings that a first night's hunt starts from, if any (default: tank/found)"
    shared.option(parser, "hunt_from", type=Path, default="tank/found", metavar="DIR", help=text)
    text = "the results of a list of architectures, to store with the night and show"
    parser.add_argument("--architectures", type=Path, metavar="DIR", help=text)
    shared.declare_output(parser, "shark_nightly")
    parser.add_argument(
        "rest", nargs="*", metavar="-- OPTION", help="further options for the tests"
    )

    parser = shared.command(commands, "accept", accept, ("upload_url", "single_writer"))
    text = "the ids of cases (default: all that are slower)"
    parser.add_argument("cases", nargs="*", metavar="CASE", help=text)
    parser.add_argument(
        "--reason", default="", help="the reason, which is stored with the decision"
    )


def nightly(arguments: argparse.Namespace) -> int:
    """Test and time a list, compare it with earlier nights, and upload a report.

    It first imports the models and publishes them to the tank. The tank's latest snapshot moves
    only if the run is complete and nothing fails unexpectedly. Without --tank_url or --upload_url,
    the steps that need them are left out. To spread a night over machines, use --open once, --run
    on each, and then --close.
    """
    from shark.report.site import site_folder
    from shark.runs.nightly.opening import open_night

    settings, folder = options.from_options(arguments, ci=True), arguments.output.absolute()
    snapshot = arguments.snapshot
    opens = arguments.close is None and not arguments.only_run
    runs = arguments.close is None and not arguments.open
    closes = not (arguments.open or arguments.only_run)
    # What would be refused at the end of the night is refused now.
    own = OutputFolder(folder, "nightly", lambda: _earlier_nights_files(folder))
    if opens:
        own.require_free("snapshot")
    written: tuple[str, ...] = (record.RUN, record.RESULTS, record.BENCH)
    if runs:
        record.folder(folder / "part").require_free(*written, record.PAIRED)
    if closes:
        written += (record.SUMMARY, record.VERDICT, attachments.HUNT, attachments.ARCHITECTURES)
        record.folder(folder / "results").require_free(*written)
        site_folder(folder / "site")
        _require_writable(settings.upload_url, settings)
        _require_writable(settings.tank_url if snapshot else "", settings)
    builds = _store_of_builds(arguments.builds_url, settings)

    if opens:
        snapshot = open_night(settings, arguments.tag, keep=not arguments.keep_nothing)
        own.write("snapshot", f"{snapshot}\n".encode())
    status = _run_part(arguments, settings, snapshot, builds) if runs else 0
    return _close(arguments, settings, snapshot, builds) if closes else status


def _earlier_nights_files(folder: Path) -> list[str]:
    path = folder / "snapshot"
    text = path.read_text(errors="replace") if path.is_file() else ""
    return [path.name] if text == "\n" or snapshots.DATED.fullmatch(text.removesuffix("\n")) else []


def _require_writable(url: str, settings: Settings) -> None:
    if url:
        lock.require_writable(Remote(url, writing=True, single_writer=settings.single_writer))


def _store_of_builds(url: str, settings: Settings) -> Remote | None:
    if not url:
        return None
    if not settings.upload_url:
        raise UsageError("--builds_url keeps the builds of the nights in --upload_url; give both")
    builds = Remote(url, writing=True)  # it takes no lock, since a build is named by its digest
    if f"{builds.label}/".startswith(f"{Remote(settings.upload_url).label}/"):
        raise UsageError(
            "--builds_url is within --upload_url, so whoever can upload results could run code "
            "in the nightly; keep builds elsewhere"
        )
    return builds


def _test_words(arguments: argparse.Namespace, settings: Settings, snapshot: str) -> list[str]:
    part = arguments.output.absolute() / "part"
    words = ["--benchmark", "--ci", "--shard=1/1", f"--results_dir={part}"]
    words += [f"--{name}={getattr(settings, name)}" for name in _SHARED]
    words += [*settings.as_words(_SWITCHES), f"--shark_prefix={snapshot or 'latest'}"]
    return [*words, "--update_tank", "-m", " or ".join(arguments.tag), *arguments.rest]


def _run_part(
    arguments: argparse.Namespace, settings: Settings, snapshot: str, builds: Remote | None
) -> int:
    """Returns the tests' status. Whether anything is slower is judged when the night closes."""
    from shark.bench.paired import ALPHA, Limits
    from shark.plugin.standalone import main, select
    from shark.runs.nightly.timing import time_part

    part, words = arguments.output.absolute() / "part", _test_words(arguments, settings, snapshot)
    record.folder(part).clear()  # an earlier night's must not stand in for tests that never start
    status = main(words)
    if status in (0, 1) and settings.upload_url and (part / record.RUN).exists():
        cases, tested = select(words)
        parts = arguments.parts or (tested.shard[1] if tested.shard else 1)
        # Nobody waits for a night, and its verdict stands until someone acts on it.
        limits = Limits(arguments.threshold / 100, arguments.budget, ALPHA / parts, thorough=True)
        time_part(cases, dataclasses.replace(tested, update_tank=False), builds, limits)
    return int(bool(status))


def _close(
    arguments: argparse.Namespace, settings: Settings, snapshot: str, builds: Remote | None
) -> int:
    from shark.diagnose.reduce.night import clear_reductions, reduce_new_failures
    from shark.plugin.standalone import select
    from shark.runs.dashboard import NIGHTS, build_dashboard
    from shark.runs.nightly.close import close, remove_unneeded_builds, store_reduced

    folder, threshold = arguments.output.absolute(), arguments.threshold / 100
    parts = [folder / "part"] if arguments.close is None else arguments.close
    expected = arguments.parts or len(parts)
    closed = close(settings, parts, expected, snapshot, folder / "results", threshold)
    night, name = closed.night, closed.uploaded.rpartition("/")[2]
    if night.changes:
        print(f"against {closed.base or 'earlier nights'}: {changes_text(night.changes)}")
    if command := accept_command(night, settings):
        print(f"if a slowdown is meant, accept it: {command}")
    if closed.uploaded:
        print(f"uploaded: {closed.uploaded}")
    if snapshot:
        print("latest was not moved" if night.problems else f"latest is now {snapshot}")
    if builds:
        remove_unneeded_builds(builds, settings)
    try:
        clear_reductions(folder / "reduced")
        failed = any(result.failure and result.red for result in closed.results)
        if failed and arguments.reduce_budget and settings.models.exists():
            _, tested = select(_test_words(arguments, settings, snapshot))
            causes = reduce_new_failures(
                night, closed.results, tested, folder / "reduced", arguments.reduce_budget
            )
            _add_to_summary(folder, "Reduced", [str(cause) for cause in causes])
            done = [(x.cases, x.reduction.folder, x.reduction.lines) for x in causes if x.reduction]
            store_reduced(done, folder / "results", name, tested)
        if arguments.architectures:
            _aside("Architectures", lambda: _architectures(arguments), folder, name, settings)
        if arguments.hunt_budget:
            _aside("Hunt", lambda: _hunt(arguments, settings, snapshot), folder, name, settings)
    finally:
        [tonight] = archive.find_runs([str(folder / "results")])
        tonight = dataclasses.replace(tonight, name=name or tonight.name)  # so that links last
        build_dashboard([*closed.earlier, tonight][-NIGHTS:], None, folder / "site")
        print(f"dashboard: {folder / 'site/index.html'}")
    if night.problems:
        print("the night failed:", *night.problems[:10], sep="\n  ", file=sys.stderr)
    return int(bool(night.problems))


def _add_to_summary(folder: Path, title: str, lines: Sequence[str]) -> None:
    with (folder / "results" / record.SUMMARY).open("a", encoding="utf-8") as summary:
        summary.write(section_markdown(title, lines))


def _aside(
    title: str, work: Callable[[], list[str]], folder: Path, night: str, settings: Settings
) -> None:
    """Do work that has no part in the verdict, even if it fails. `night` is the upload's name."""
    try:
        lines = work()
    except Exception as error:
        lines = [f"it failed: {redact(first_line(as_shark_error(error)))}"]
    print(f"{title.lower()}: {lines[0]}", *lines[1:], sep="\n  ")
    _add_to_summary(folder, title, lines)
    try:
        if night:
            attachments.upload(folder / "results", night, settings)
    except (SharkError, OSError) as error:
        log.warning(f"{title.lower()}: it was not uploaded: {error}")


def _architectures(arguments: argparse.Namespace) -> list[str]:
    found = attachments.attach_architectures(arguments.architectures, arguments.output / "results")
    return architectures_lines(*found)


def _hunt(arguments: argparse.Namespace, settings: Settings, snapshot: str) -> list[str]:
    """It goes on in its own folder, and never from a stored night: a hunt's programs are code."""
    from shark.hunt.search import Options, hunt
    from shark.plugin.standalone import select

    folder = arguments.output / "hunt"
    if not folder.exists() and arguments.hunt_from.is_dir():
        shutil.copytree(arguments.hunt_from, folder)
    _, tested = select(_test_words(arguments, settings, snapshot))
    hunting = Settings(**{name: getattr(tested, name) for name in _OF_THE_HUNT})
    seed = int(f"{datetime.now(UTC):%Y%m%d}")
    found = hunt(folder, hunting, Options(budget=arguments.hunt_budget, seed=seed))
    attachments.attach_hunt(folder, arguments.output / "results")
    return hunt_lines(found)


def accept(arguments: argparse.Namespace) -> int:
    """Accept a slowdown, so that later nights are compared with the present speed.

    Give --upload_url, or set SHARK_UPLOAD_URL, to say where the nights are stored.
    """
    from shark.runs.nightly import bases

    settings = shared.settings_with_upload_url(arguments)
    history = bases.read_history(archive.find_runs([settings.upload_url]))
    remote = Remote(settings.upload_url, writing=True, single_writer=settings.single_writer)
    accepted = bases.accept(remote, history, arguments.cases, arguments.reason)
    for case, night in accepted.items():
        print(f"{case} is now timed against {night}")
    if not accepted:
        print("no case is slower, so there is nothing to accept")
    return 0
