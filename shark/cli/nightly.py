"""shark nightly: the night's sequence on one machine, or its first and last step in a workflow."""

import argparse
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from shark import settings as options
from shark.cli import arguments as shared
from shark.settings import Settings

_SHARED = ("models", "tank_url", "upload_url", "local_tank_cache", "ci_sha")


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
    from shark.runs.nightly import close
    from shark.runs.publishing import open_night

    settings, folder = options.from_options(arguments, ci=True), arguments.output.absolute()
    folder.mkdir(parents=True, exist_ok=True)
    parts, snapshot = arguments.close, arguments.snapshot
    if parts is None:
        snapshot = open_night(settings, arguments.tag)
        (folder / "snapshot").write_text(f"{snapshot}\n")
        if arguments.open:
            return 0
        parts = [folder / "part"]
        shutil.rmtree(parts[0], ignore_errors=True)
        _test(settings, snapshot, arguments.tag, parts[0], arguments.rest)
    problems = close(settings, parts, arguments.parts or len(parts), snapshot, folder, print)
    if problems:
        print("the night failed:", *problems[:10], sep="\n  ", file=sys.stderr)
    return int(bool(problems))


def _test(
    settings: Settings, snapshot: str, tags: Sequence[str], part: Path, rest: Sequence[str]
) -> None:
    from shark.plugin.standalone import main

    words = ["--benchmark", "--ci", "--shard=1/1", f"--results_dir={part}"]
    words += [f"--{name}={getattr(settings, name)}" for name in _SHARED]
    words += [f"--shark_prefix={snapshot or 'latest'}", "--update_tank", "-m", " or ".join(tags)]
    main([*words, *rest])
