"""shark reduce"""

import argparse
import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shark import settings as options
from shark.cli import arguments as shared
from shark.errors import UsageError
from shark.schema import values
from shark.schema.row import COLUMNS
from shark.text import scaled
from shark.toolchain.builds import builds_of

if TYPE_CHECKING:
    from shark.diagnose.reduce.subject import Subject

_FOLDER = Path("shark_reduced")
# They choose or change a case, and a reproducer has settled all that.
_OF_A_CASE = (
    "framework",
    "dynamic",
    "shark_compile_only",
    "shark_device_target",
    "shark_enable_conv_transform",
    "shark_model_config_path",
    "shark_run_flags",
    *(column.name for column in COLUMNS.values() if column.is_option),
)


def declare(commands: Any) -> None:
    names = (*shared.ENTRY_OPTIONS, *shared.MODULE_OPTIONS, "compile_only")
    shared.declare_case(parser := shared.command(commands, "reduce", reduce, names))
    text = f"a new folder for the reproducer (default: {_FOLDER}/<case>)"
    parser.add_argument("-o", "--output", type=Path, metavar="DIR", help=text)
    text = (
        "for wrong outputs, where the right values come from: the word framework, a device, a "
        "release, a build folder, or flags as in --against=data-tiling (default: cpu with no "
        "tuning flags, or the framework if that is wrong too)"
    )
    parser.add_argument("--against", metavar="SIDE", help=text)
    text = (
        "seconds to search, after which the smallest result so far is written; the first and "
        "last checks are extra (default: 300)"
    )
    parser.add_argument(
        "--budget", type=values.number(float, 0.1), default=300, metavar="SECONDS", help=text
    )
    text = "how many trials run at once (default: one for each core)"
    parser.add_argument("-j", "--jobs", type=values.number(int, 1), metavar="N", help=text)


def reduce(arguments: argparse.Namespace) -> int:
    """Cut a failing model down to a few lines of MLIR, and write a bug report.

    It reduces the static case on one device, or with --dynamic the dynamic case. MODEL may also be
    a reproducer's folder. Exits with 0 once the report is written, and with 1 if there is no
    failure that can be reduced.

    Examples:
      shark reduce model.onnx --dynamic -o bug
      shark reduce mine --models my.csv
    """
    from shark.diagnose.reduce import reduce_failure
    from shark.diagnose.reference import check_against

    subject = _subject(arguments)
    check_against(subject.case, arguments.against, subject.settings)
    _require_room(folder := arguments.output or _FOLDER / subject.case.folder)
    done = reduce_failure(subject, folder, arguments.budget, arguments.against, arguments.jobs)
    print(
        f"reduced {done.original_lines:,} lines of MLIR to {done.lines:,}, in {done.trials} trials "
        f"and {done.seconds:.0f} s; the reproducer takes {scaled(done.size, 'B')}"
    )
    if done.layers:
        print(f"layers that they come from: {', '.join(done.layers)}")
    if done.ending != "finished":
        # A reproducer has no framework to ask.
        again = f"shark reduce {shlex.quote(str(done.folder))} -o NEW_FOLDER"
        how = "run it again, for longer" if done.by_framework else again
        print(f"{done.ending}, so it may get smaller yet: {how}")
    print(f"bug report: {done.folder / 'README.md'}")
    return 130 if done.ending == "interrupted" else 0


def _require_room(folder: Path) -> None:
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise UsageError(f"{folder} is there already: remove it, or name a new folder with -o")
    nearest = next(each for each in (folder, *folder.absolute().parents) if each.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise UsageError(f"{folder} cannot be made: {nearest} is not a folder that can be written")


def _subject(arguments: argparse.Namespace) -> "Subject":
    from shark.diagnose.reduce.subject import Subject, from_reproducer, is_reproducer

    if not is_reproducer(arguments.model):
        return Subject(*shared.case_of(arguments))
    if given := [name for name in _OF_A_CASE if getattr(arguments, name)]:
        option = given[0].removeprefix("shark_")
        raise UsageError(f"--{option} is for a model: a reproducer is reduced as it was recorded")
    settings = options.from_options(arguments)
    if len(settings.device) > 1:
        raise UsageError("this command takes one device")
    shared.warn_of_tools(settings, *builds_of(settings))
    return from_reproducer(Path(arguments.model), settings)
