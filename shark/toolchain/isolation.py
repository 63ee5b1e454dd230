"""From a model that does not compile to one dispatch that fails in the same way."""

import os
import re
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from shark.errors import StageError
from shark.system import process
from shark.system.journal import Journal
from shark.toolchain.compiler import TOOL, compile_command
from shark.toolchain.module import Module

_MAX_DISPATCHES_TRIED = 40


def failing_dispatch(
    module: Module,
    flags: Sequence[str],
    failure: StageError,
    folder: Path,
    scratch: Path,
    journal: Journal,
) -> str:
    """Save it in `folder`, which holds the files that `flags` name. Returns its command."""
    tool = module.tools.path(TOOL)
    dump = ["--compile-to=executable-sources", f"--iree-hal-dump-executable-sources-to={scratch}"]
    try:
        argv = compile_command(tool, module.program.mlir, [*flags, *dump], os.devnull)
        if process.run(argv, journal, cwd=folder).status:
            return ""
    except StageError:  # it fails before there are any dispatches
        return ""
    alone = [flag for flag in flags if not re.match("--iree-(input|preprocessing)", flag)]
    alone.append("--compile-mode=hal-executable")
    # A dispatch that the compiler named is the likeliest.
    sources = sorted(scratch.glob("*.mlir"), key=lambda path: path.name not in failure.diagnostic)
    for source in sources[:_MAX_DISPATCHES_TRIED]:
        try:
            argv = compile_command(tool, source, alone, os.devnull)
            same = _same_complaint(process.run(argv, journal, cwd=folder), failure)
        except StageError as error:
            if error.cause != failure.cause:
                return ""
            same = True
        if same:
            shutil.copyfile(source, folder / "dispatch.mlir")
            return shlex.join(compile_command(TOOL, "dispatch.mlir", alone, os.devnull))
    return ""


def _same_complaint(finished: process.Finished, failure: StageError) -> bool:
    """Up to the operation's operands, whose numbers differ."""
    said = re.findall(r"error: ([^%\n]{1,80})", finished.stderr)
    return bool(finished.status) and any(each.strip(": ") in failure.diagnostic for each in said)
