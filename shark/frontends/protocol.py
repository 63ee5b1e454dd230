"""Calling a function in a worker process, which keeps the frameworks out of the suite's own."""

import contextlib
import functools
import os
import re
import sys
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from shark.errors import Cause, MissingFramework, StageError
from shark.schema.row import Row
from shark.system import children, forks, process
from shark.system.children import Starter
from shark.system.journal import Journal
from shark.system.log import Waypoint
from shark.text import excerpt

T = TypeVar("T")

PACKAGE_HOME = Path(__file__).parents[2]  # where a child finds this very package
_STEP_FILE = "SHARK_STEP_FILE"
ENVIRONMENT = {
    "TF_CPP_MIN_LOG_LEVEL": "2",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "PYTHONHASHSEED": "0",
    "OPENBLAS_NUM_THREADS": "1",  # NumPy's idle threads spin, and would disturb a timing
}
# Libraries read these once, as they are imported.
UNTIMED_ENVIRONMENT = {
    "TF_ENABLE_ONEDNN_OPTS": "0",
    "OMP_WAIT_POLICY": "PASSIVE",  # spinning threads slow many short calls
}
WORKER = (sys.executable, "-m", "shark.frontends.worker")
# A fork is given these. A change to any other variable needs a new server.
_PASSING = ("PYTEST_CURRENT_TEST", "TMPDIR")
_INHERITED = re.compile(r"^(?:Umask|Cpus_allowed|SigIgn):.*", re.MULTILINE)
_starting = threading.Lock()

Preload = tuple[str, ...]  # a `module:function`, and its arguments


@dataclass(frozen=True)
class Request:
    """A model, as the worker process is told of it."""

    name: str
    framework: str
    source: str
    inputs: str
    home: str
    download: str = ""  # where the hub's files are
    revision: str = ""
    data: str = ""
    dtype: str = ""
    references: bool = False  # whether the entry must have the answers of a wider type too
    export: str = ""
    extreme: bool = False  # whether it must have the extreme ring


def request_of(row: Row, extreme: bool = False) -> Request:
    return Request(
        name=row.name,
        framework=row.framework,
        source=row.source,
        inputs=row.inputs,
        home=str(row.home),
        data=row.data,
        dtype=row.dtype,
        references=row.atol == "auto",
        export=row.export,
        extreme=extreme,
    )


@dataclass(frozen=True)
class Reply:
    value: Any = None
    error: str = ""
    cause: Cause = "error"
    missing_framework: bool = False


def call_worker(
    task: str,
    returns: type[T],
    scratch: Path,
    journal: Journal,
    *arguments: object,
    preload: Sequence[Preload] = (),
) -> T:
    """Call `module:function` in a process of its own, so that a framework's crash costs one case.

    With `preload`, that is a fork of a server which has made those calls.
    """
    server = server_for(preload, journal) if preload else None
    return call_and_measure(task, returns, scratch, journal, *arguments, server=server)[0]


def server_for(
    preload: Sequence[Preload], journal: Journal, env: Mapping[str, str] | None = None
) -> forks.Server | None:
    """One that is kept, and has made as many of the calls as it could. The rest are left to the
    fork, whose error then says what is wrong. None where nothing can be forked.
    """
    if not forks.SUPPORTED:
        return None
    variables = {**children.environment(), **ENVIRONMENT, **(env or {})}
    inherited = (
        os.getpid(),
        frozenset(each for each in variables.items() if each[0] not in _PASSING),
        Path("/proc/self/limits").read_text(),
        *_INHERITED.findall(Path("/proc/self/status").read_text()),
    )
    with _starting:
        kept = _kept_for(inherited)
        if not kept or kept[0].has_ended:
            kept[:] = [forks.Server.start(WORKER, PACKAGE_HOME, variables)]
        server = kept[0]
    if not server.ready(journal):
        return None
    for call in preload:
        if not (further := server.loading(*call)).ready(journal):
            break
        server = further
    return server


@functools.lru_cache(maxsize=8)
def _kept_for(inherited: object) -> list[forks.Server]:
    """The place for the first server of those that inherit this."""
    return []


def forking(server: forks.Server, words: Sequence[object], env: Mapping[str, str]) -> Starter:
    """A quicker way to `WORKER` with these words."""
    passing = {name: os.environ.get(name) for name in _PASSING}
    return server.forking([str(word) for word in words], {**passing, **env})


def call_and_measure(
    task: str,
    returns: type[T],
    scratch: Path,
    journal: Journal,
    *arguments: object,
    env: Mapping[str, str] | None = None,
    server: forks.Server | None = None,
) -> tuple[T, process.Finished]:
    request, reply_file = write_request(scratch, arguments)
    step_file = scratch / "step.json"
    step_file.unlink(missing_ok=True)

    def step() -> Waypoint | None:
        with contextlib.suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode(step_file.read_bytes(), type=Waypoint)
        return None

    words, env = [task, request, reply_file], {**(env or {}), _STEP_FILE: str(step_file)}
    with journal.following(step):
        finished = process.run(
            [*WORKER, *words],
            journal,
            name="the framework's process",
            cwd=PACKAGE_HOME,
            env={**ENVIRONMENT, **env},
            starter=forking(server, words, env) if server and server.ready(journal) else None,
        )
    if not reply_file.exists():
        last = excerpt("\n".join(finished.stderr.splitlines()[-6:]))
        exited = f"the framework's process exited with status {finished.status}"
        message = "\n".join(filter(None, [exited, finished.pressing_cap, last]))
        raise StageError(message, "machine" if finished.pressing_cap else "error", log=finished.log)
    return read_reply(reply_file, returns, finished.log), finished


def write_request(scratch: Path, arguments: Sequence[object]) -> tuple[Path, Path]:
    """Returns its file, and the one that the reply is to go in."""
    request, reply_file = scratch / "request.json", scratch / "reply.json"
    request.write_bytes(msgspec.json.encode(arguments, enc_hook=str))
    reply_file.unlink(missing_ok=True)
    return request, reply_file


def read_reply(reply_file: Path, returns: type[T], log: str = "") -> T:
    reply = msgspec.json.decode(reply_file.read_bytes(), type=Reply)
    if reply.missing_framework:
        raise MissingFramework(reply.error)
    if reply.error:
        raise StageError(reply.error, reply.cause, log=log)
    return msgspec.convert(reply.value, returns)


def announce(step: Waypoint) -> None:
    """In a worker: tell the suite what it is doing now."""
    if file := os.environ.get(_STEP_FILE):
        Path(file).write_bytes(msgspec.json.encode(step))
