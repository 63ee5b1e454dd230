"""shark tune"""

import argparse
import contextlib
import json
import shlex
from pathlib import Path
from typing import Any

from shark import settings as options
from shark.catalog.read import read_rows, select_rows
from shark.catalog.sheet import read_sheet
from shark.cli import arguments as shared
from shark.errors import Skip, StageError, UsageError
from shark.schema.case import Build, Case
from shark.schema.result import CaseResult
from shark.schema.values import number
from shark.settings import Settings
from shark.system.files import write_atomically
from shark.text import first_line, scaled, table
from shark.toolchain.builds import encode_flags, flags_text


def declare(commands: Any) -> None:
    names = (*shared.ENTRY_OPTIONS, "device", "device_target", "iree_dir")
    shared.declare_case(parser := shared.command(commands, "tune", tune, names), several=True)
    shared.declare_tags(parser)
    parser.add_argument("--all", action="store_true", help="tune every row of the list")
    shared.declare_significance(parser, 180, "confirming each model's winner")
    text = "seconds for each model's search: compiling, checking and timing (default: 600)"
    shared.option(
        parser, "search_budget", type=number(float, 1), default=600, metavar="SECONDS", help=text
    )
    parser.add_argument(
        "--write",
        action="store_true",
        help="write the best flags into the list's row, if they are confirmed faster",
    )
    text = "save the best flags for --model_config_path, if they are confirmed faster"
    parser.add_argument("--save", type=Path, metavar="FILE.json", help=text)


def tune(arguments: argparse.Namespace) -> int:
    """Search for the flags with which a model runs fastest and still passes.

    Several models are tuned one after another. A failure in one does not stop the others.

    Examples:
      shark tune model.onnx --save fastest.json
      shark tune mine --models my.csv --write
    """
    from shark.diagnose.timing import why_untimed

    cases, settings = _cases(arguments)
    if why := why_untimed(cases[0].build, settings):
        raise UsageError(f"{why}, so it cannot be tuned")
    listed = read_rows(settings.models) if settings.models.exists() else []
    if arguments.write and any(case.row not in listed for case in cases):
        raise UsageError("--write needs a row of the list as it stands; --save takes any model")
    if arguments.write and not read_sheet(settings.models).header:
        raise UsageError(f"--write adds columns, so {settings.models} needs a header")
    if arguments.save:
        if len(cases) > 1:
            raise UsageError("--save holds one model's flags; --write takes several models")
        _require_replaceable(arguments.save)
        arguments.save.parent.mkdir(parents=True, exist_ok=True)
    if len(cases) == 1:
        _tune(cases[0], settings, arguments)
        return 0
    rows, status = [["case", "outcome"]], 0
    for place, case in enumerate(cases, 1):
        print(f"[{place}/{len(cases)}] ", end="")
        try:
            outcome = _tune(case, settings, arguments)
        except (StageError, Skip) as error:
            print(outcome := f"not tuned: {first_line(error)}")
            status = 1
        rows.append([str(case), outcome])
    print(f"\n{table(rows)}")
    return status


def _cases(arguments: argparse.Namespace) -> tuple[list[Case], Settings]:
    chosen = [(name, arguments.framework) for name in arguments.model]
    if arguments.tag or arguments.all:
        rows = select_rows(read_rows(options.from_options(arguments).models), (), arguments.tag)
        chosen += [(row.name, row.framework) for row in rows]
    if not chosen:
        raise UsageError("name a model, or choose rows of the list with --tag or --all")
    each = (vars(arguments) | {"model": name, "framework": kind} for name, kind in chosen)
    found = [shared.case_of(argparse.Namespace(**words)) for words in each]
    return list({case.id: case for case, _ in found}.values()), found[0][1]


def _tune(case: Case, settings: Settings, arguments: argparse.Namespace) -> str:
    """Says what it does, and returns the outcome in a few words."""
    from shark.bench.paired import Limits
    from shark.diagnose import tune as search
    from shark.report import comparison, terminal
    from shark.runs.speed import time_cases

    start = search.starting_build(case)
    print(f"{case}, starting from: {flags_text(start)}", flush=True)
    tuned = search.search_flags(case.built_as(start), settings, arguments.search_budget)
    best, before, after = tuned.build, tuned.before, tuned.after
    if best != start and before and after:
        memory = _memory_text(before.peak_bytes, after.peak_bytes)
        print(f"best: {flags_text(best)}\npeak memory: {memory}", flush=True)
    if after and (problem := after.problem):
        raise problem.within("no flags keep within the limits, so nothing is written")
    if best == start:
        print("nothing faster was found")
        return "nothing faster was found"
    limits = Limits(arguments.threshold / 100, arguments.budget)
    latency = time_cases(case, case.built_as(best), settings, limits)
    print(f"in a fresh paired run, {comparison.paired_text(latency)}")
    if before and before.problem:
        gain = "within its limits"
    elif latency.verdict == "faster" and latency.shift:
        gain = f"{1 / latency.shift.ratio:.2f}x as fast"
    else:
        print("it is not confirmed, so nothing is written")
        return "its winner was not confirmed"
    if arguments.save or arguments.write:
        cells = search.for_both_shapes(case, best, settings)
        if isinstance(cells, CaseResult):
            print(f"nothing is written, since with these run flags {terminal.failure(cells)}")
            return f"its winner breaks the {cells.shape} case"
        if arguments.save:
            _require_replaceable(arguments.save)
            write_atomically(arguments.save, encode_flags(cells))
            print(f"saved in {arguments.save}: {flags_text(cells)}")
        if arguments.write:
            _write_row(case, cells, settings.models)
            print(f"written to {settings.models}: {flags_text(cells)}")
    return f"{gain} with {flags_text(best)}; peak memory {memory}"


def _memory_text(before: int | None, after: int | None) -> str:
    if not before or not after:
        return "not known"
    return f"{scaled(after, 'B')}, from {scaled(before, 'B')} ({after / before:.2f}x)"


def _require_replaceable(path: Path) -> None:
    """Only a flag set is replaced."""
    if not (path.exists() or path.is_symlink()):
        return
    with contextlib.suppress(OSError, ValueError, AttributeError):
        fields = json.loads(encode_flags(Build())).keys()
        if path.is_file() and json.loads(path.read_bytes()).keys() == fields:
            return
    raise UsageError(
        f"--save: {path} is not a flag set, and would be replaced: choose another name"
    )


def _write_row(case: Case, build: Build, models: Path) -> None:
    from shark.catalog.sheet import edit_cells

    # The list is read again, since it may have been edited during the search.
    lines = [row.line for row in read_rows(models) if row.folder == case.row.folder]
    cells = {
        f"flags_{case.build.column}": shlex.join(build.flags or ()),
        f"run_flags_{case.build.column}": shlex.join(build.run_flags or ()),
    }
    edit_cells(models, dict.fromkeys(lines, cells))
