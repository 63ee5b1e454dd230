"""A process that keeps IREE's runtime loaded, and makes the calls of one small case after another.

Starting a tool costs twenty times as much as loading a small module and calling it. The process
is `resident_main.py`. It gives no diagnosis: a case that fails in it is run again by the tools.
"""

import contextlib
import os
import re
import shlex
import signal
import sys
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from importlib import metadata
from pathlib import Path

import msgspec
import numpy as np

from shark.errors import SharkError, StageError
from shark.schema.tensors import Array, dtype_of
from shark.system import limits, process
from shark.system.journal import Journal
from shark.toolchain.launch import TOOL
from shark.toolchain.module import Module, buffer_type
from shark.toolchain.resident_protocol import Calls, Reply, Request
from shark.toolchain.tools import Tools

_START_AFTER = 10  # cases that it could have run. A shorter run would not repay its start
_MOST_BYTES = 8 << 20  # of an entry's files. Beside more than that, a tool's start is nothing
_MOST_CASES = 100  # in one copy of the process, which is as far as any damage reaches
_START_S = 60
_THREADS_FLAG = re.compile(r"--task_topology_group_count=\d+")
_ARGV = (sys.executable, "-m", "shark.toolchain.resident_main")
COMMAND = shlex.join(_ARGV)


class Declined(SharkError):
    """The calls are for the tools to make. That says nothing of the module."""


class Resident:
    """One for each run. It starts in the background, and is never waited for."""

    def __init__(self) -> None:
        self._busy = threading.Lock()
        self._server: process.Server | None = None
        self._held = ExitStack()
        weakref.finalize(self, self._held.close)
        self._started = False
        self._wanted = 0  # by so many cases
        self._setting: tuple[str, tuple[str, ...]] | None = None  # the device and flags of its copy
        self._tools: dict[Tools, bool] = {}
        self._cases: list[str] = []  # the cases that its present copy has run

    @contextlib.contextmanager
    def taken(self, module: Module) -> Iterator[bool]:
        """Whether it is ready, free, and would run the module just as its tools would.

        After an error in the block, the next case gets a new copy of the process.
        """
        if not (self._suits(module) and self._busy.acquire(blocking=False)):
            yield False
            return
        try:
            self._wanted += 1
            if self._wanted >= _START_AFTER:
                self.start_soon()
            yield self._server is not None
        except BaseException as error:
            self._setting = None
            if isinstance(error, StageError):
                error.log = "\n".join(["The cases of its process, in order:", *self._cases, ""])
            raise
        finally:
            self._busy.release()

    def start_soon(self) -> None:
        if not self._started:
            self._started = True
            threading.Thread(target=self.start, daemon=True).start()

    def start(self) -> None:
        """If it cannot start, as without IREE's bindings, every case goes to the tools."""
        self._started = True
        # BLAS would start threads, and a process that has any cannot be copied.
        serving = process.serving(_ARGV, Path(__file__).parents[2], {"OPENBLAS_NUM_THREADS": "1"})
        with contextlib.suppress(OSError):
            server = self._held.enter_context(serving)
            if server.ask(b"", _START_S):
                self._server = server

    def call(
        self, module: Module, sequences: Sequence[range], journal: Journal
    ) -> list[tuple[list[Array], tuple[int, ...]]]:
        """Each call's outputs, and the inputs that it changed. Each sequence loads the module."""
        setting = (module.device.uri, module.run_flags)
        if renew := setting != self._setting or len(self._cases) >= _MOST_CASES:
            self._setting = setting
            self._cases.clear()
        self._cases.append(journal.label)
        request = Request(
            number=self._wanted,
            renew=renew,
            device=module.device.uri,
            flags=module.run_flags,
            module=str(module.path),
            archives=[(scope, str(path)) for scope, path in module.archives],
            sequences=[_calls(module, numbers) for numbers in sequences],
            deadline=min(journal.timeout, 1e7),
        )
        reply = self._ask(request, journal)
        if reply.signal == signal.SIGALRM:
            raise journal.timed_out("the call")
        if reply.signal in process.OWN_FAULT:
            ended_by = signal.Signals(reply.signal)
            raise StageError(f"the runtime was killed by {ended_by.name}", "crash", signal=ended_by)
        if reply.error and not limits.shortage_in(reply.error):
            raise StageError(reply.error)
        if reply.answers is None:
            raise Declined
        journal.commands.append(COMMAND)
        return [
            (
                [np.frombuffer(x, dtype_of(kind)).reshape(shape) for kind, shape, x in outputs],
                changed,
            )
            for outputs, changed in reply.answers
        ]

    def _ask(self, request: Request, journal: Journal) -> Reply:
        assert self._server
        steps = sum(len(calls) + 2 for calls in request.sequences)
        try:
            line = msgspec.json.encode(request)
        except UnicodeEncodeError:  # a path that is not UTF-8
            raise Declined from None
        with contextlib.suppress(msgspec.DecodeError):
            answer = self._server.ask(line, _START_S + steps * request.deadline, journal.report)
            reply = msgspec.json.decode(answer, type=Reply)
            if reply.number in (None, request.number):
                return reply
        # It was killed, or a copy was between two requests and the replies are out of step.
        self._held.close()
        self._server, self._started = None, False
        raise Declined

    def _suits(self, module: Module) -> bool:
        if module.tools not in self._tools:
            self._tools[module.tools] = _is_of_the_bindings(module.tools)
        return (
            self._tools[module.tools]
            and bool(module.runner and module.runner.plain)
            and module.device.uri in ("local-task", "local-sync")
            and all(map(_THREADS_FLAG.fullmatch, module.run_flags))
            and not module.program.carried
            and module.entry.path.is_absolute()  # it works in another folder
            and sum(file.size for file in module.entry.manifest.files.values()) <= _MOST_BYTES
        )


def _calls(module: Module, numbers: range) -> Calls:
    program, folder = module.program, module.entry.path
    return [
        (program.function_of(each), [(buffer_type(x), f"{folder}/{x.file}") for x in each.inputs])
        for each in program.sets[numbers.start : numbers.stop]
    ]


def _is_of_the_bindings(tools: Tools) -> bool:
    """Whether the tool is the file that was installed with the Python bindings, and so their twin.

    Under a cap on memory they would differ: Python takes more of it.
    """
    if (
        sys.platform != "linux"
        or limits.address_cap(os.getpid())
        or "IREE_PY_RUNTIME" in os.environ
    ):
        return False
    tool = tools.find(TOOL)
    for package in metadata.distributions(name="iree-base-runtime"):
        record = re.search(
            rf"^(iree/.*/{TOOL}),.*,(\d+)\r?$", package.read_text("RECORD") or "", re.M
        )
        if tool and record and tool == package.locate_file(record[1]):
            return tool.stat().st_size == int(record[2])
    return False
