"""shark merge, upload and report"""

import argparse
from pathlib import Path
from typing import Any

from shark.cli import arguments as shared
from shark.cli.compare import GATE_FOLDER
from shark.errors import SharkError, UsageError
from shark.report import terminal
from shark.report.comparison import changes_text
from shark.runs import archive, record, shards
from shark.schema import values
from shark.settings import Settings


def declare(commands: Any) -> None:
    parser = shared.command(commands, "merge", merge, ())
    parser.add_argument(
        "folders", nargs="+", type=Path, metavar="DIR", help="the results folders to join"
    )
    text = f"the folder to write to (default: {Settings.results_dir}, or {GATE_FOLDER})"
    parser.add_argument("-o", "--output", type=Path, metavar="DIR", help=text)

    parser = shared.command(commands, "upload", upload, ("upload_url", "ci_sha", "single_writer"))
    parser.add_argument("folder", type=Path, metavar="DIR", help="a run's results folder")

    parser = shared.command(commands, "report", report, ())
    text = "folders of results, or the folder or URL that holds dated runs"
    parser.add_argument("runs", nargs="*", metavar="RUN", help=text)
    text = "a folder that shark analyze and shark layers wrote to, for their charts"
    parser.add_argument("--analysis", type=Path, metavar="DIR", help=text)
    text = (
        "a folder that shark hunt wrote, for the page of what works (default: the newest night's)"
    )
    parser.add_argument("--hunt", type=Path, metavar="DIR", help=text)
    text = (
        "the results of a list of architectures, for the page of what works (default: the "
        "newest night's)"
    )
    parser.add_argument("--architectures", type=Path, metavar="DIR", help=text)
    text = "show only the newest N runs (default: 90)"
    parser.add_argument("--last", type=values.number(int, 1), metavar="N", help=text)
    shared.declare_output(parser, "shark_site")


def merge(arguments: argparse.Namespace) -> int:
    """Join the results of shards, or of runs on different devices.

    It also joins the shards of a gate. Exits with 1 if the joined run fails.

    Example:
      shark merge parts/*
    """
    from shark.runs.gate import is_gate, merge_gates

    if any(map(is_gate, arguments.folders)):
        gate = merge_gates(arguments.folders, arguments.output or GATE_FOLDER)
        print(changes_text(gate), end="")
        return int(gate.red)
    parts = [record.read_run(folder) for folder in arguments.folders]
    run, results = merged = shards.merge(parts)
    if lost := shards.missing_shards([part for part, _ in parts]):
        raise SharkError("; ".join(lost))
    output = arguments.output or Settings.results_dir
    record.write_merged(output, merged, arguments.folders)
    print(terminal.grid(results), *run.problems, sep="\n")
    print(f"{len(results)} cases, {'green' if run.green else 'red'}: {output}")
    return int(not run.green)


def upload(arguments: argparse.Namespace) -> int:
    """Upload a run's results to a folder or bucket.

    They are stored under <date>_<sha> in --upload_url.
    """
    settings = shared.settings_with_upload_url(arguments)
    url = archive.upload(
        arguments.folder, settings.upload_url, settings.ci_sha, settings.single_writer
    )
    print(f"uploaded: {url}")
    return 0


def report(arguments: argparse.Namespace) -> int:
    """Build a static web dashboard of the newest run, with trends from earlier runs.

    Example:
      shark report shark_results -o site
    """
    from shark.report.site import INDEX, WORKS
    from shark.runs.dashboard import NIGHTS, build_dashboard

    folder, hunt, architectures = arguments.output, arguments.hunt, arguments.architectures
    if not (arguments.runs or hunt or architectures):
        raise UsageError("give a RUN, --hunt or --architectures")
    if arguments.analysis and not arguments.analysis.is_dir():
        raise UsageError(f"--analysis: {arguments.analysis} is not a folder")
    runs = archive.find_runs(arguments.runs)[-(arguments.last or NIGHTS) :]
    shown = build_dashboard(runs, arguments.analysis, folder, hunt, architectures)
    if shown:
        print(f"{folder / INDEX} (runs: {shown})")
    if hunt or architectures:
        print(folder / WORKS)
    return 0
