"""shark bisect"""

import argparse
from pathlib import Path
from typing import Any

from shark.cli import arguments as shared
from shark.errors import UsageError
from shark.schema.values import RELEASE
from shark.settings import Settings
from shark.store import releases
from shark.system.journal import Journal
from shark.toolchain.builds import with_side


def declare(commands: Any) -> None:
    names = [*shared.ENTRY_OPTIONS, *shared.MODULE_OPTIONS, "compile_only"]
    names.remove("iree_dir")
    shared.declare_case(parser := shared.command(commands, "bisect", bisect, names))
    for end, state in (("good", "works"), ("bad", "fails or is slower")):
        text = f"where the model {state}: a release such as 3.12.0, or a build folder"
        parser.add_argument(f"--{end}", required=True, metavar="IREE", help=text)
    text = "the build folders between the two, in order (default: the releases between them)"
    parser.add_argument("--between", nargs="+", default=[], metavar="IREE", help=text)
    shared.declare_significance(parser, 180, "timing each build against --good")


def bisect(arguments: argparse.Namespace) -> int:
    """Find the first IREE release or build at which a model fails or becomes slower.

    If --good is the newer of the two, it finds where the fault was fixed.

    Example:
      shark bisect model.onnx --good 3.12.0 --bad 3.14.0
    """
    from shark.bench.paired import Limits
    from shark.diagnose import bisect as search

    case, settings = shared.case_of(arguments)
    names = _series(arguments.good, arguments.between, arguments.bad, settings)
    folders = [name for name in names if Path(name).is_dir()]
    shared.warn_of_tools(settings, *(with_side(case.build, name) for name in folders))
    print(f"{case}, over {', '.join(names)}", flush=True)
    limits = Limits(arguments.threshold / 100, arguments.budget)
    found = search.bisect(case, names, settings, limits)
    print(f"first bad: {found.first_bad}; last good: {found.last_good}")
    if found.skipped:
        print(f"between them, and unable to judge the case: {', '.join(found.skipped)}")
    return 0


def _series(good: str, between: list[str], bad: str, settings: Settings) -> list[str]:
    names = [good, *between, bad]
    for name in names:
        if not Path(name).is_dir() and not RELEASE.fullmatch(name):
            raise UsageError(f"{name!r} is neither a folder nor a release such as 3.12.0")
    if len(set(names)) < len(names):
        raise UsageError("a toolchain is named twice")
    if between or any(Path(name).is_dir() for name in names):
        return names
    known = releases.published("rc" in good + bad, Journal("pip", settings.stage_timeout))
    for name in (good, bad):
        if name not in known:
            raise UsageError(f"IREE {name} is not published; these are: {', '.join(known)}")
    if known.index(good) > known.index(bad):
        known.reverse()
    return known[known.index(good) : known.index(bad) + 1]
