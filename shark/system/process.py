"""Running a program: within a deadline, and with the cause if it does not end by itself."""

import contextlib
import io
import os
import select
import shlex
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from shark.errors import Cause, StageError
from shark.system import children, limits
from shark.system.children import Child, Starter, kill_group, new_group
from shark.system.journal import Journal
from shark.system.limits import Memory
from shark.text import excerpt

OWN_FAULT = {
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

    def stream(self, stderr: IO[bytes]) -> IO[bytes]:
        """What the tool is given as its standard error."""
        return stderr

    def follow(self, stderr: IO[bytes], pid: int) -> Callable[[], bool]:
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
    status: int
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
    starter: Starter | None = None,
) -> Finished:
    """Run a tool within the stage's deadline. A `starter` is a quicker way to the same process.

    A signal, a timeout, or a lack of disk or memory is a StageError. Other failures are returned.
    """
    args = [str(arg) for arg in argv]
    name = name or Path(args[0]).name
    children.check_cancelled()
    journal.commands.append(shlex.join(args))
    # Files, not pipes: a grandchild that keeps a pipe open would hold up the read.
    with (
        stdout.open("w+b") if stdout else tempfile.TemporaryFile() as out,
        tempfile.TemporaryFile() as err,
        new_group() as group,
        _feeding(feed) as stdin,
    ):
        start, starter = time.perf_counter(), starter or children.spawning(args, cwd, env)
        stderr = heartbeat.stream(err) if heartbeat else err
        try:
            with stdin:
                child = starter(group, [stdin.fileno(), out.fileno(), stderr.fileno()])
        except OSError as error:
            raise StageError(f"cannot start {args[0]}: {error.strerror}", "machine") from error
        restarts = heartbeat.follow(err, child.pid) if heartbeat else lambda: False
        watched = _wait(child, group, journal, restarts)
        seconds, said = time.perf_counter() - start, _read(err)
        journal.time_left -= time.perf_counter() - watched.last_beat
        if heartbeat:
            said = heartbeat.finish(said)
        finished = Finished(
            status=watched.status,
            stdout="" if stdout else _read(out),
            stderr=said,
            seconds=seconds,
            peak_bytes=watched.memory.resident_peak,
            pressing_cap=limits.pressing_cap(watched.memory),
        )
    children.check_cancelled()
    if watched.timed_out:
        raise journal.timed_out(name, finished.log)
    if stopped := _stopped(name, finished, watched, journal):
        raise stopped
    return finished


@contextlib.contextmanager
def _feeding(feed: Feed | None) -> Iterator[IO[bytes]]:
    """A tool's standard input, for the caller to close."""
    if not feed:
        yield Path(os.devnull).open("rb")  # noqa: SIM115
        return
    ended, (reading, writing) = threading.Event(), _pipe()

    def write() -> None:
        with contextlib.suppress(OSError), io.BufferedWriter(writing) as stdin:
            feed(stdin, ended)  # after an error, the tool says that its input is short

    threading.Thread(target=write, daemon=True).start()
    try:
        yield reading
    finally:
        ended.set()


def _pipe() -> tuple[io.FileIO, io.FileIO]:
    reading, writing = os.pipe()
    return io.FileIO(reading), io.FileIO(writing, "w")


@contextlib.contextmanager
def serving(
    argv: Sequence[str],
    cwd: Path,
    env: Mapping[str, str] | None = None,
    starter: Starter | None = None,
) -> Iterator["Server"]:
    """A child that answers lines on its standard input, and that ends with the block."""
    (stdin, requests), (replies, stdout) = _pipe(), _pipe()
    with requests, replies, tempfile.TemporaryFile() as log, new_group() as group:
        with stdin, stdout:
            starter = starter or children.spawning(argv, cwd, env)
            child = starter(group, [stdin.fileno(), stdout.fileno(), log.fileno()])
        try:
            yield Server(requests, replies, log, child)
        finally:
            kill_group(group)
            child.wait()


@dataclass(frozen=True)
class Server:
    _requests: IO[bytes]
    _replies: IO[bytes]
    _log: IO[bytes]
    child: Child

    def last_words(self) -> str:
        return excerpt("\n".join(_read(self._log).splitlines()[-3:]))

    def ask(
        self, request: bytes, seconds: float, waiting: Callable[[], None] = lambda: None
    ) -> bytes:
        """Its reply. Empty if it ends first, or stays silent for so long. Meanwhile `waiting` is
        called each second.
        """
        unsent, reply = memoryview(request + b"\n"), b""
        try:
            while unsent:
                unsent = unsent[self._requests.write(unsent) :]
        except BrokenPipeError:
            return b""
        while not reply.endswith(b"\n"):
            if not self._speaks(seconds, waiting) or not (more := self._replies.read(1 << 20)):
                return b""
            reply += more
        return reply

    def _speaks(self, seconds: float, waiting: Callable[[], None]) -> bool:
        deadline = time.monotonic() + seconds
        while not select.select([self._replies], [], [], min(max(seconds, 0), 1))[0]:
            if (seconds := deadline - time.monotonic()) <= 0:
                return False
            children.check_cancelled()
            waiting()
        return True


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
    return failure(f"{killed}\n{excerpt(stderr)}", "crash" if ended_by in OWN_FAULT else "machine")


def _disks(journal: Journal) -> list[Path]:
    return [Path(tempfile.gettempdir()), *journal.folders]


def _wait(child: Child, group: int, journal: Journal, restarts: Callable[[], bool]) -> _Watched:
    """Reap the child and end its process group."""
    done, disks, cancelled = threading.Event(), _disks(journal), children.cancelled.get()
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
            if elapsed > journal.time_left or (cancelled and cancelled.is_set()):
                timed_out = True
                kill_group(group)
            else:
                journal.report()

    watcher = threading.Thread(target=watch, daemon=True)
    try:
        watcher.start()
        ended = child.reap()
    finally:
        done.set()
        kill_group(group)
        child.wait()
    watcher.join()
    resident = ended.resident_peak or memory.resident_peak
    return _Watched(
        status=ended.status,
        timed_out=timed_out,
        last_beat=start,
        memory=Memory(resident, memory.address_peak, ended.address_cap),
        full_disk=full_disk or limits.full_disk(disks),
    )
