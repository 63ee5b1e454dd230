"""From a model that does not compile to one dispatch that fails in the same way."""

import re
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from shark.errors import StageError
from shark.schema.result import CaseResult
from shark.system import process
from shark.system.journal import Journal

_MAX_DISPATCHES_TRIED = 40


def failing_dispatch(
    argv: Sequence[str], result: CaseResult, folder: Path, scratch: Path, journal: Journal
) -> str:
    """Save it in `folder`, where `argv` compiles the model. Returns the command that shows it."""
    tool, _, *flags = argv
    alone = [flag for flag in flags if not re.match("--iree-(input|preprocessing)", flag)]
    alone += ["--compile-mode=hal-executable", "-o", "/dev/null"]
    dump = [
        "--compile-to=executable-sources",
        f"--iree-hal-dump-executable-sources-to={scratch}",
    ]
    try:
        if process.run([*argv, *dump, "-o", "/dev/null"], journal, cwd=folder).status:
            return ""
    except StageError:  # it fails before there are any dispatches
        return ""
    sources = sorted(scratch.glob("*.mlir"), key=lambda path: path.name not in result.message)
    for source in sources[:_MAX_DISPATCHES_TRIED]:
        try:
            finished = process.run([tool, source, *alone], journal, cwd=folder)
            # The same complaint, up to the operation's operands, whose numbers differ.
            said = re.findall(r"error: ([^%\n]{1,80})", finished.stderr)
            same = bool(finished.status) and any(x.strip(": ") in result.message for x in said)
        except StageError as error:
            if not (same := error.cause == result.cause):
                return ""
        if same:
            shutil.copyfile(source, folder / "dispatch.mlir")
            return shlex.join(["iree-compile", "dispatch.mlir", *alone])
    return ""
