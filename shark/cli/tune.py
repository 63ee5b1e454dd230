"""shark tune"""

import argparse
import dataclasses
import functools
import shlex
from pathlib import Path
from typing import Any

from shark.cli import arguments as shared
from shark.errors import UsageError
from shark.settings import number
from shark.system.files import encode, write_atomically


def declare(commands: Any) -> None:
    names = (*shared.ENTRY_OPTIONS, "device", "device_target", "iree_dir")
    shared.declare_case(parser := shared.command(commands, "tune", tune, names))
    shared.declare_significance(parser)
    text = "seconds for the search, before its winner is confirmed (600)"
    shared.option(
        parser, "search_budget", type=number(float, 1), default=600, metavar="S", help=text
    )
    parser.add_argument("--write", action="store_true", help="put a confirmed winner in the row")
    text = "save a confirmed winner, for --model_config_path"
    parser.add_argument("--save", type=Path, metavar="FILE.json", help=text)


def tune(arguments: argparse.Namespace) -> int:
    """Search for the flags under which a model is fastest and still right."""
    from shark.catalog.edit import edit_cells
    from shark.catalog.read import read_rows
    from shark.catalog.sheet import read_sheet
    from shark.diagnose.tune.search import search_flags
    from shark.pipeline import run_case
    from shark.report import comparison, terminal
    from shark.runs.pairing import race
    from shark.schema.case import Case
    from shark.schema.names import SHAPES
    from shark.toolchain import flagsets

    case, settings = shared.case_of(arguments)
    if arguments.write and case.row not in (read_rows(settings.models) if case.row.line else ()):
        raise UsageError("--write needs a row of the list as it stands; --save takes any model")
    if arguments.write and not read_sheet(settings.models).header:
        raise UsageError(f"--write adds columns, so {settings.models} needs a header")
    if arguments.save:
        arguments.save.parent.mkdir(parents=True, exist_ok=True)
    say = functools.partial(print, flush=True)
    start = flagsets.of_case(case)
    say(f"{case}, starting from: {start}")
    best = search_flags(case, settings, arguments.search_budget, lambda line: say(f"  {line}"))
    if best == start:
        say("nothing faster was found")
        return 0
    sides = (case, settings), (best.applied(case), settings)
    confirmed = race(*sides, arguments.threshold / 100, arguments.budget, None)
    say(f"best: {best}\nin a fresh paired run, {comparison.paired_text(confirmed)}")
    if confirmed.verdict != "faster":
        say("it is not confirmed, so nothing is written")
        return 0
    if arguments.save:
        write_atomically(arguments.save, encode(best))
    if arguments.write:
        written = dataclasses.replace(best, flags=flagsets.cell_for(best.flags, case))
        row = written.applied(case).row
        [other] = (Case(row, shape, case.device) for shape in SHAPES if shape != case.shape)
        if (result := run_case(other, settings)).red:  # a row's flags serve both of its shapes
            say(f"warning: with these flags, {terminal.failure(result)}")
        # The list is read again, since it may have been edited during the search.
        lines = [row.line for row in read_rows(settings.models) if row.folder == case.row.folder]
        cells = {"flags": written.flags, "run_flags": written.run_flags}
        texts = {f"{column}_{case.kind}": shlex.join(words) for column, words in cells.items()}
        edit_cells(settings.models, dict.fromkeys(lines, texts))
        say(f"written to {settings.models}")
    return 0
