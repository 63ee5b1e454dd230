"""shark compare"""

import argparse
import dataclasses
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shark.cli import arguments as shared
from shark.errors import UsageError
from shark.schema.case import Case
from shark.schema.changes import FORMAT
from shark.settings import Settings
from shark.system.files import encode

if TYPE_CHECKING:
    from shark.bench.paired import Paired
    from shark.schema.result import Record


def declare(commands: Any) -> None:
    parser = shared.command(
        commands, "compare", compare, (*shared.ENTRY_OPTIONS, *shared.MODULE_OPTIONS)
    )
    for side in ("base", "new"):
        text = "a run, or where dated runs are; with --paired, a build folder, release or flags"
        parser.add_argument(side, metavar=side.upper(), help=text)
    shared.declare_case(parser, "--paired")
    shared.declare_significance(parser)
    parser.add_argument("--markdown", type=Path, metavar="FILE", help="also write it as Markdown")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write it as data")


def compare(arguments: argparse.Namespace) -> int:
    """Say what broke, was fixed or slowed between two runs. Exits with 1 on a regression.

    With --paired MODEL, time two toolchains or two flag sets in alternation instead:
    shark compare --paired my/model -- None "data-tiling --device_allocator=caching"
    """
    from shark.report import comparison
    from shark.runs import changes

    data: object
    if arguments.model:
        timed = _paired(arguments)
        text = markdown = comparison.paired_text(timed) + "\n"
        data, regressed = {"format": FORMAT, **vars(timed)}, timed.verdict == "slower"
    else:
        base, new = _stored(arguments.base, arguments.new)
        data = found = changes.between(base, new, arguments.threshold / 100)
        text, markdown = (comparison.changes_text(found, form) for form in (False, True))
        regressed = found.regressed
    print(text, end="")
    for path, content in ((arguments.markdown, markdown.encode()), (arguments.json, encode(data))):
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    return int(regressed)


def _stored(base: str, new: str) -> "tuple[Record, Record]":
    """Of dated runs, the new one is the newest, and the base the last good one before it."""
    from shark.runs import archive

    bases, newest = archive.find_runs([base]), archive.find_runs([new])[-1]
    chosen = archive.last_good(bases, newest.run) if bases[0].folder else bases[0]
    if not chosen:
        raise UsageError(f"{bases[0].remote.label} has no green run from before {newest.name}")
    return chosen.read(), newest.read()


def _paired(arguments: argparse.Namespace) -> "Paired":
    from shark.runs.pairing import race
    from shark.store import releases
    from shark.toolchain import flagsets

    case, settings = shared.case_of(arguments)
    held = ExitStack()

    def side(text: str) -> tuple[Case, Settings]:
        if releases.VERSION.fullmatch(text) or (text and Path(text[:255]).is_dir()):
            folder = shared.iree_folder(text, settings, held)
            return case, dataclasses.replace(settings, iree_dir=folder)
        if text.endswith((".json", ".mlir")) and Path(text).is_file():
            return case, dataclasses.replace(settings, model_config_path=Path(text).absolute())
        try:
            return flagsets.parse(case.kind, text).applied(case), settings
        except UsageError as error:
            raise UsageError(f"{text!r} is no folder or release, and as flags: {error}") from error

    with held:
        sides = side(arguments.base), side(arguments.new)
        return race(*sides, arguments.threshold / 100, arguments.budget, sys.stderr)
