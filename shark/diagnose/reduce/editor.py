"""Editing MLIR in a child process, since the bindings can crash. `edits/` is the child."""

import sys
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Self

import msgspec

from shark.diagnose.reduce.outline import Outline
from shark.system import process
from shark.text import excerpt


@dataclass(frozen=True)
class EditOrder:
    source: str
    function: str
    target: str
    edit: str  # the name of a function in `edits/__main__.py`'s table
    arguments: tuple[Any, ...]


@dataclass(frozen=True)
class Edited:
    outline: Outline | None = None  # None if the edit does not apply, or leaves invalid MLIR
    kept: tuple[int, ...] = ()  # which of the function's arguments are still used, and so remain
    why_not: str = ""
    crashed: bool = False


class Editor:
    """The child is kept between edits, since starting it takes as long as a small compile."""

    def __init__(self) -> None:
        self._running = ExitStack()
        self._child: tuple[process.Server, IO[bytes]] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def edit(self, order: EditOrder, seconds: float) -> Edited:
        """A crash or a hang costs only this edit."""
        server, log = self._child or self._start()
        if reply := server.ask(msgspec.json.encode(order), seconds):
            return msgspec.json.decode(reply, type=Edited)
        log.seek(0)
        said = excerpt("\n".join(log.read().decode(errors="replace").splitlines()[-3:]))
        self._stop()
        return Edited(why_not=f"MLIR's bindings crashed or hung\n{said}".strip(), crashed=True)

    def _start(self) -> tuple[process.Server, IO[bytes]]:
        log = self._running.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        argv = [sys.executable, "-m", "shark.diagnose.reduce.edits"]
        server = self._running.enter_context(process.serving(argv, Path(__file__).parents[3], log))
        self._child = server, log
        return self._child

    def _stop(self) -> None:
        self._child = None
        self._running.close()
