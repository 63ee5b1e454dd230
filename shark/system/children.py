"""Starting a child in a process group, and learning how it ended. `process.py` supervises it."""

import contextlib
import os
import resource
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from shark.system import limits

_RSS_UNIT = 1 if sys.platform == "darwin" else 1024
# Once its event is set, this thread's children are stopped, as if by Ctrl-C.
cancelled: ContextVar[threading.Event | None] = ContextVar("cancelled", default=None)


class Ended(NamedTuple):
    status: int
    resident_peak: int | None = None
    address_cap: int | None = None


class Child(Protocol):
    @property
    def pid(self) -> int: ...

    def reap(self) -> Ended:
        """Wait for its end."""

    def wait(self) -> None:
        """Likewise, unless it has been reaped."""


# Starts a child in a group, with the descriptors of its standard input, output and error.
Starter = Callable[[int, Sequence[int]], Child]


@dataclass(frozen=True)
class _Spawned:
    _popen: subprocess.Popen[bytes]

    @property
    def pid(self) -> int:
        return self._popen.pid

    def reap(self) -> Ended:
        ended = reap(self.pid)
        self._popen.returncode = ended.status
        return ended

    def wait(self) -> None:
        self._popen.wait()


def environment() -> dict[str, str]:
    """A copy that is sound while another thread changes a variable, as pytest does."""
    found = {name: os.environ.get(name) for name in os.environ}
    return {name: value for name, value in found.items() if value is not None}


def spawning(argv: Sequence[str], cwd: Path | None, env: Mapping[str, str] | None) -> Starter:
    def start(group: int, streams: Sequence[int]) -> Child:
        popen = subprocess.Popen(
            argv,
            stdin=streams[0],
            stdout=streams[1],
            stderr=streams[2],
            cwd=cwd,
            env={**environment(), **(env or {})},
            process_group=group,
        )
        return _Spawned(popen)

    return start


def reap(pid: int) -> Ended:
    if sys.platform == "linux":  # until it is reaped, its limits can still be read
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    cap = limits.address_cap(pid)
    _, status, usage = os.wait4(pid, 0)
    # A child's ru_maxrss starts from its parent's, so below that only a sample tells the truth.
    is_own = usage.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak = usage.ru_maxrss * _RSS_UNIT if is_own else None
    return Ended(os.waitstatus_to_exitcode(status), peak, cap)


@contextlib.contextmanager
def new_group() -> Iterator[int]:
    """A process group that ends with this process, even one that is killed outright."""
    # psutil can end a tree only while we live to ask, and misses a child whose parent has gone.
    # The leader waits for the end of a pipe that only this process holds open.
    leader = ["/bin/sh", "-c", "read _; kill -KILL 0"]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        leader, env={}, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, process_group=0
    ) as guard:
        yield guard.pid


def kill_group(group: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)


def check_cancelled() -> None:
    if (event := cancelled.get()) and event.is_set():
        raise KeyboardInterrupt
