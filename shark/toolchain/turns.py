"""Timing modules that are all loaded, each in its own runtime, and that take turns to run.

IREE's benchmark tool cannot be told to wait. But with `--v=2` it logs each burst of calls to its
standard error, off the clock and a few words at a time. That is made a pipe which holds only a few
writes, so the tool gets from one burst to the next only while we read.
"""

import contextlib
import dataclasses
import fcntl
import mmap
import os
import re
import select
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import IO

from shark.errors import StageError
from shark.system import machine, process
from shark.toolchain.launch import Runner
from shark.toolchain.module import Module

_BURST_ENDED = b"Ran in "
_HELD_WRITES = 4  # the tool makes 12 more after those words, before its next burst
_LOG_LINE = re.compile(r"-- LOG\(\d\): .*\n?")

# Runs the benchmark tool with this heartbeat, and returns its timings.
Timing = Callable[[process.Heartbeat], list[float]]


class TurnFailed(StageError):
    def __init__(self, error: StageError, number: int) -> None:
        super().__init__(error.diagnostic, error.cause, signal=error.signal, log=error.log)
        self.number = number  # of the timing that failed


def can_wait(runner: Runner) -> bool:
    """Whether its tools write straight to our pipe: ssh or a container would pass the words on."""
    return sys.platform == "linux" and not (runner.remote or runner.prefix)


def can_pin(module: Module) -> bool:
    """Whether it has the default: a worker for every core, which the system moves about."""
    return _loose_workers() in module.run_flags


def pinned(module: Module, cpus: Sequence[int]) -> Module:
    """With one worker on each of those CPUs, which steadies a call."""
    fixed = f"--task_topology_cpu_ids={','.join(map(str, cpus))}"
    flags = (fixed if flag == _loose_workers() else flag for flag in module.run_flags)
    return dataclasses.replace(module, run_flags=tuple(flags))


def _loose_workers() -> str:
    return f"--task_topology_group_count={machine.cores()}"


@contextlib.contextmanager
def _quiet(cpus: Sequence[int]) -> Iterator[None]:
    """For this thread and all that it starts. As a batch job, a thread that wakes does not push one
    that is being timed off its core. Ours wake for each word of the log.
    """
    with contextlib.ExitStack() as undo:
        if cpus:
            undo.callback(os.sched_setaffinity, 0, os.sched_getaffinity(0))
            os.sched_setaffinity(0, cpus)
        with contextlib.suppress(OSError):  # some sandboxes have only one policy
            if os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
                undo.callback(os.sched_setscheduler, 0, os.SCHED_OTHER, os.sched_param(0))
        yield


def take_turns(
    timings: Sequence[Timing], bursts: int, cpus: Sequence[int] = ()
) -> list[list[float]]:
    """The results of timings that have so many bursts each. Only loading and exiting overlap.

    `cpus`, if there are any, are all that they may use.
    """
    with _quiet(cpus), contextlib.ExitStack() as held:
        pool = held.enter_context(ThreadPoolExecutor(len(timings)))
        tools = [held.enter_context(contextlib.closing(_Tool(x, pool))) for x in timings]
        number = 0
        try:
            for _ in range(bursts):
                for number in range(len(tools)):
                    tools[number].run_burst()
            results = []
            for number in range(len(tools)):
                results.append(tools[number].run_to_end())
        except StageError as error:
            raise TurnFailed(error, number) from error
        return results


class _Tool(process.Heartbeat):
    """A benchmark tool, which another thread runs. Each of its turns has the whole deadline."""

    def __init__(self, timing: Timing, pool: ThreadPoolExecutor) -> None:
        super().__init__()
        reading, writing = os.pipe2(os.O_DIRECT | os.O_CLOEXEC)  # each write takes a page
        fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, _HELD_WRITES * mmap.PAGESIZE)
        os.set_blocking(reading, False)
        self._reading, self._writing = os.fdopen(reading, "rb", 0), os.fdopen(writing, "wb", 0)
        self._readable = select.poll()
        self._readable.register(reading)
        self._said, self._lock = bytearray(), threading.Lock()
        self._pid: int | None = None
        self._turns, self._in_turn = 0, False
        self._result: Future[list[float]] = pool.submit(timing, self)
        self._result.add_done_callback(lambda _: self._writing.close())

    def run_burst(self) -> None:
        self._turns, self._in_turn = self._turns + 1, True
        self._signal(signal.SIGCONT)
        heard = b""
        while _BURST_ENDED not in heard:
            words = self._listen()
            if not words:
                self._result.result()
                raise StageError("the benchmark tool ended without telling its bursts", "machine")
            heard = heard[-len(_BURST_ENDED) :] + words
        # Threads that spin as they wait for work must not take time from another's turn.
        self._signal(signal.SIGSTOP)
        self._in_turn = False
        if b"\n" in heard.partition(_BURST_ENDED)[2]:
            raise StageError("the benchmark tool cannot wait: its log is buffered", "machine")

    def run_to_end(self) -> list[float]:
        self._turns, self._in_turn = self._turns + 1, True
        self._signal(signal.SIGCONT)
        while self._listen():
            pass
        return self._result.result()

    def close(self) -> None:
        while not self._result.done():
            self._signal(signal.SIGKILL)
            wait([self._result], timeout=0.01)
        self._reading.close()

    def _listen(self) -> bytes:
        """Its next write. Empty once it has ended."""
        while True:
            self._readable.poll()
            if (words := self._read()) is not None:
                return words

    def _read(self) -> bytes | None:
        with self._lock:
            words = self._reading.read(1 << 16)
            self._said += words or b""
        return words

    def _signal(self, number: signal.Signals) -> None:
        if pid := self._pid:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    # The rest is called by `process.run`, in the other thread.

    def stream(self, stderr: IO[bytes]) -> IO[bytes]:
        return self._writing

    def follow(self, stderr: IO[bytes], pid: int) -> Callable[[], bool]:
        self._pid, seen = pid, 0

        def restarts() -> bool:
            nonlocal seen
            before, seen = seen, self._turns
            return seen != before or not self._in_turn

        return restarts

    def finish(self, stderr: str) -> str:
        self._pid = None
        self._read()
        with self._lock:
            said, self._said = self._said, bytearray()
        return _LOG_LINE.sub("", said.decode(errors="replace"))
