"""The one module that starts processes."""

import contextlib
import os
import resource
import select
import shlex
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from shark.errors import Cause, StageError
from shark.system import limits
from shark.system.journal import Journal
from shark.system.limits import Memory
from shark.text import excerpt

_OWN_FAULT = {
    signal.SIGSEGV,
    signal.SIGABRT,
    signal.SIGBUS,
    signal.SIGILL,
    signal.SIGFPE,
    signal.SIGTRAP,
}
# Writes a tool's standard input, in a thread. The event is set when the tool has ended.
Feed = Callable[[IO[bytes], threading.Event], None]
_KEPT_BYTES = 256 << 20  # of each stream: half from its start, and half from its end
_LONGEST_S = 1e8  # select takes no infinity
_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


@dataclass(frozen=True)
class Finished:
    status: int
    stdout: str
    stderr: str
    seconds: float
    peak_bytes: int | None
    pressing_cap: str = ""  # a limit on its memory that it came near

    @property
    def log(self) -> str:
        return self.stderr + self.stdout


@dataclass
class Heartbeat:
    """What a tool writes to standard error as it goes. Each step has the whole deadline."""

    marker: str = ""  # before each step
    # Where these are given, the deadline holds only between them.
    opening: str = ""
    closing: str = ""
    count: int = 0  # of the markers, once the tool has ended
    opened: bool = False
    closed: bool = False

    def follow(self, stderr: IO[bytes]) -> Callable[[], bool]:
        """A function that tells whether the deadline is to start again."""
        position, self.opened, self.closed = 0, not self.opening, False

        def restarts() -> bool:
            nonlocal position
            fresh = os.pread(stderr.fileno(), 1 << 20, position)
            fresh = fresh[: fresh.rfind(b"\n") + 1] if len(fresh) < 1 << 20 else fresh
            position += len(fresh)
            text, was_open = fresh.decode(errors="replace"), self.opened
            self._note(text)
            return not was_open or self.closed or bool(self.marker and self.marker.strip() in text)

        return restarts

    def finish(self, stderr: str) -> str:
        """The tool's own words."""
        self._note(stderr)
        if self.opening and self.opened:
            stderr = stderr.partition(self.opening)[2].replace(self.closing, "")
        self.count = stderr.count(self.marker) if self.marker else 0
        return stderr.replace(self.marker, "")

    def _note(self, text: str) -> None:
        self.opened |= self.opening in text
        self.closed |= bool(self.closing) and self.closing in text


@dataclass(frozen=True)
class _Watched:
    timed_out: bool
    last_beat: float  # or its start
    memory: Memory
    full_disk: Path | None  # at any moment, since a tool that fails removes what it wrote


def run(
    argv: Sequence[object],
    journal: Journal,
    *,
    name: str = "",
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdout: Path | None = None,
    heartbeat: Heartbeat | None = None,
    feed: Feed | None = None,
) -> Finished:
    """Run a tool within the stage's deadline.

    A signal, a timeout, or a lack of disk or memory is a StageError. Other failures are returned.
    """
    args = [str(arg) for arg in argv]
    name = name or Path(args[0]).name
    journal.commands.append(shlex.join(args))
    # Files, not pipes: a grandchild that keeps a pipe open would hold up the read.
    with (
        stdout.open("w+b") if stdout else tempfile.TemporaryFile() as out,
        tempfile.TemporaryFile() as err,
        _group() as group,
    ):
        start = time.perf_counter()
        try:
            child = subprocess.Popen(
                args,
                stdin=subprocess.PIPE if feed else subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                cwd=cwd,
                env={**os.environ, **env} if env else None,
                process_group=group,
            )
        except OSError as error:
            raise StageError(f"cannot start {args[0]}: {error.strerror}", "machine") from error
        restarts = heartbeat.follow(err) if heartbeat else lambda: False
        with _feeding(child, feed):
            watched = _wait(child, group, journal, restarts)
        seconds, said = time.perf_counter() - start, _read(err)
        journal.time_left -= time.perf_counter() - watched.last_beat
        if heartbeat:
            said = heartbeat.finish(said)
        finished = Finished(
            status=child.returncode,
            stdout="" if stdout else _read(out),
            stderr=said,
            seconds=seconds,
            peak_bytes=watched.memory.resident_peak,
            pressing_cap=limits.pressing_cap(watched.memory),
        )
    if watched.timed_out:
        raise journal.timed_out(name, finished.log)
    if stopped := _stopped(name, finished, watched, journal):
        raise stopped
    return finished


@contextlib.contextmanager
def _feeding(child: subprocess.Popen[bytes], feed: Feed | None) -> Iterator[None]:
    if not (feed and (stdin := child.stdin)):
        yield
        return
    ended = threading.Event()

    def write() -> None:
        with contextlib.suppress(OSError), stdin:  # the tool then says that its input is short
            feed(stdin, ended)

    threading.Thread(target=write, daemon=True).start()
    try:
        yield
    finally:
        ended.set()


@contextlib.contextmanager
def serving(
    argv: Sequence[str], cwd: Path, env: Mapping[str, str] | None = None
) -> Iterator["Server"]:
    """A child that answers lines on its standard input, and that ends with the block."""
    with (
        tempfile.TemporaryFile() as log,
        _group() as group,
        subprocess.Popen(
            argv,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            cwd=cwd,
            env={**os.environ, **env} if env else None,
            process_group=group,
        ) as child,
    ):
        try:
            assert child.stdin and child.stdout
            yield Server(child.stdin, child.stdout, log)
        finally:
            _kill_group(group)


@dataclass(frozen=True)
class Server:
    _requests: IO[bytes]
    _replies: IO[bytes]
    _log: IO[bytes]

    def last_words(self) -> str:
        return excerpt("\n".join(_read(self._log).splitlines()[-3:]))

    def ask(self, request: bytes, seconds: float) -> bytes:
        """Its reply. Empty if it ends first, or stays silent for so long."""
        unsent, reply = memoryview(request + b"\n"), b""
        try:
            while unsent:
                unsent = unsent[self._requests.write(unsent) :]
        except BrokenPipeError:
            return b""
        while not reply.endswith(b"\n"):
            ready = select.select([self._replies], [], [], min(max(seconds, 0), _LONGEST_S))[0]
            if not ready or not (more := self._replies.read(1 << 20)):
                return b""
            reply += more
        return reply


def _read(file: IO[bytes]) -> str:
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    if size <= _KEPT_BYTES:
        return file.read().decode(errors="replace")
    start = file.read(_KEPT_BYTES // 2)
    file.seek(-_KEPT_BYTES // 2, os.SEEK_END)
    gap = f"\n[{size - _KEPT_BYTES} bytes are left out here]\n".encode()
    return (start + gap + file.read()).decode(errors="replace")


def _stopped(
    name: str, finished: Finished, watched: _Watched, journal: Journal
) -> StageError | None:
    """Why the tool did not come to an end of its own, if it did not."""
    status, stderr = finished.status, finished.stderr
    # A script around a tool exits with 128 plus the signal that ended the tool.
    number = abs(status) % 128 if status < 0 or 128 < status < 160 else 0
    ended_by = {each.value: each for each in signal.Signals}.get(number)

    def failure(diagnostic: str, cause: Cause = "machine") -> StageError:
        return StageError(diagnostic.strip(), cause, signal=ended_by, log=finished.log)

    if status and (shortage := limits.shortage_in(stderr)):
        return failure(f"{shortage[0]}: {name} could not go on\n{excerpt(shortage[1])}")
    # On a full disk a tool's complaint is lost too, and some report success for half a file.
    folder = watched.full_disk if status else limits.full_disk(_disks(journal))
    if folder:
        return failure(f"the disk is full: {name} had no room in {folder}")
    if not number:
        return None
    killed = f"{name} was killed by {ended_by.name if ended_by else number}"
    if finished.pressing_cap:
        return failure(f"{killed}, and {finished.pressing_cap}\n{excerpt(stderr)}")
    return failure(f"{killed}\n{excerpt(stderr)}", "crash" if ended_by in _OWN_FAULT else "machine")


def _disks(journal: Journal) -> list[Path]:
    return [Path(tempfile.gettempdir()), *journal.folders]


@contextlib.contextmanager
def _group() -> Iterator[int]:
    """A process group that ends with this process, even one that is killed outright."""
    # psutil can end a tree only while we live to ask, and misses a child whose parent has gone.
    # The leader waits for the end of a pipe that only this process holds open.
    leader = ["/bin/sh", "-c", "read _; kill -KILL 0"]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        leader, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, process_group=0
    ) as guard:
        yield guard.pid


def _wait(
    child: subprocess.Popen[bytes], group: int, journal: Journal, restarts: Callable[[], bool]
) -> _Watched:
    """Reap the child and end its process group."""
    done, disks = threading.Event(), _disks(journal)
    timed_out, memory, full_disk, start = False, Memory(), None, time.perf_counter()

    def watch() -> None:
        nonlocal timed_out, memory, full_disk, start
        pause = 0.001
        while not done.wait(pause):
            pause = min(2 * pause, 0.05)
            if restarts():
                start = time.perf_counter()
            elapsed = time.perf_counter() - start
            memory = limits.memory_of(child.pid) or memory
            full_disk = full_disk or limits.full_disk(disks)
            if elapsed > journal.time_left:
                timed_out = True
                _kill_group(group)
            else:
                journal.report()

    watcher = threading.Thread(target=watch, daemon=True)
    try:
        watcher.start()
        if sys.platform == "linux":  # until it is reaped, its limits can still be read
            os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
        cap = limits.address_cap(child.pid)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    finally:
        done.set()
        _kill_group(group)
        child.wait()
    watcher.join()
    resident = memory.resident_peak
    # A child's ru_maxrss starts from its parent's, so below that only a sample tells the truth.
    if usage.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss:
        resident = usage.ru_maxrss * _RSS_UNIT
    seen = Memory(resident, memory.address_peak, cap)
    return _Watched(timed_out, start, seen, full_disk or limits.full_disk(disks))


def _kill_group(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)
