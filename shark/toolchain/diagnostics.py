"""Reading what IREE's tools say when they fail."""

import re

from shark.errors import StageError
from shark.text import excerpt
from shark.toolchain.flags import REPLACED

_NOT_THE_MODELS_FAULT = re.compile(
    "out of memory|bad_alloc|Cannot allocate|Permission denied", re.I
)


class Rejected(StageError):
    """The compiler diagnosed the input, and would do so again."""


def compile_failure(stderr: str, status: int) -> StageError:
    if unknown := re.search(r"Unknown command line argument '([^'=]+)", stderr):
        instead = f"; use {REPLACED[unknown[1]]}" if unknown[1] in REPLACED else ""
        return StageError(f"this IREE has no flag {unknown[1]}{instead}", "setup")
    stderr = re.sub(r" loc\(.*", "", stderr.replace(":0:0: ", ": "))
    if re.search(r"PassPipeline Parser|: for the --?[\w-]+ option:", stderr):
        return StageError(f"a flag has a wrong value: {excerpt(stderr, 1)}", "setup")
    errors = list(dict.fromkeys(re.findall(r"^.*\berror: .*", stderr[:2_000_000], re.MULTILINE)))
    if _NOT_THE_MODELS_FAULT.search(stderr[:2_000_000]):
        return StageError(excerpt(stderr), "machine")
    if not errors:
        return StageError(f"iree-compile exited with status {status}\n{excerpt(stderr)}")
    message = excerpt("\n".join(errors), 3)
    # The linker is a further process, whose failure may be the machine's.
    return StageError(message) if "failed to link" in message else Rejected(message)


def gist(message: str) -> str:
    """The error itself, without its location or the operation that follows it."""
    line = re.sub(r"^.*?\berror: ", "", message.partition("\n")[0]).replace(" | ", " ")
    line = re.sub(r": %[\w:]+ = .*", "", line)
    return line if len(line) <= 160 else line[:159] + "…"
