"""The child side of `call_worker`: python -m shark.frontends.worker TASK REQUEST REPLY.

With no words it is a server, and each of its forks is given them.
"""

import os
import pkgutil
import sys
import traceback
import typing
from pathlib import Path

import msgspec

from shark.errors import MissingFramework, SharkError, StageError, disk_is_full
from shark.frontends.data.arrays import printable
from shark.frontends.protocol import Reply
from shark.system import forks
from shark.system.limits import shortage_in
from shark.text import excerpt

_PACKAGE = Path(__file__).parent.parent
# Raised by a line of the suite, these are its own bugs. Other types come from native libraries.
_BUGS = (AttributeError, NameError, LookupError, AssertionError)


def _answer(task: str, request: bytes) -> Reply:
    function = pkgutil.resolve_name(task)
    hints = [hint for name, hint in typing.get_type_hints(function).items() if name != "return"]
    arguments = [
        msgspec.convert(value, hint, dec_hook=lambda kind, text: kind(text))
        for value, hint in zip(msgspec.json.decode(request), hints, strict=True)
    ]
    return Reply(function(*arguments))


def framework_failure(error: Exception) -> StageError:
    """What a framework's exception means for the case."""
    if isinstance(error, StageError):
        return error
    if isinstance(error, SharkError):
        return StageError(str(error), "setup")
    if disk_is_full(error):
        return StageError(f"the disk is full: {excerpt(str(error), 1)}", "machine")
    if shortage := shortage_in(str(error)):
        return StageError(f"{shortage[0]}: {excerpt(shortage[1], 1)}", "machine")
    frame = traceback.extract_tb(error.__traceback__)[-1]
    text = f"{type(error).__name__}: {excerpt(str(error))}"
    place = [f"at {frame.filename}:{frame.lineno}"]
    if isinstance(error, _BUGS) and Path(frame.filename).is_relative_to(_PACKAGE):
        return StageError(f"a bug in the suite: {text}", "harness", advice=place)
    if isinstance(error, MemoryError | ImportError):
        return StageError(text, "machine", advice=place)
    return StageError(text, advice=place)


def work(task: str, request: str, reply_file: str) -> typing.NoReturn:
    try:
        reply = _answer(task, Path(request).read_bytes())
    except MissingFramework as error:
        reply = Reply(error=str(error), missing_framework=True)
    except Exception as error:
        traceback.print_exc()
        failure = framework_failure(error)
        reply = Reply(error=printable(failure), cause=failure.cause)
    Path(reply_file).write_bytes(msgspec.json.encode(reply))
    os._exit(0)  # unloading a framework takes seconds


if __name__ == "__main__":
    if not sys.argv[1:]:
        sys.argv[1:] = forks.serve("importlib:import_module", "shark.frontends.build")
    work(*sys.argv[1:])
