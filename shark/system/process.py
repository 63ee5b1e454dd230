"""The one module that starts processes."""

import contextlib
import os
import re
import resource
import shlex
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from shark.errors import StageError
from shark.system.journal import Journal
from shark.text import excerpt

_OWN_FAULT = {
    signal.SIGSEGV,
    signal.SIGABRT,
    signal.SIGBUS,
    signal.SIGILL,
    signal.SIGFPE,
    signal.SIGTRAP,
}
_FULL_DISK = re.compile("No space left on device|Disk quota exceeded|File too large")
_KEPT_BYTES = 32 << 20
_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


@dataclass(frozen=True)
class Finished:
    status: int
    stdout: str
    stderr: str
    seconds: float
    peak_bytes: int | None


def run(
    argv: Sequence[object],
    journal: Journal,
    *,
    name: str = "",
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdout: Path | None = None,
) -> Finished:
    """Run a tool within the stage's deadline. A signal, timeout or full disk is a StageError."""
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
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                cwd=cwd,
                env={**os.environ, **env} if env else None,
                process_group=group,
            )
        except OSError as error:
            raise StageError(f"cannot start {args[0]}: {error.strerror}", "machine") from error
        timed_out, peak = _wait(child, group, journal)
        seconds = time.perf_counter() - start
        journal.time_left -= seconds
        printed, stderr = (
            os.pread(file.fileno(), min(file.tell(), _KEPT_BYTES), 0).decode(errors="replace")
            for file in (out, err)
        )
    if timed_out:
        raise journal.timed_out(name)
    if child.returncode and _FULL_DISK.search(stderr):
        raise StageError(f"the disk is full: {name} could not write\n{excerpt(stderr)}", "machine")
    # A script around a tool exits with 128 plus the signal that ended the tool.
    if child.returncode < 0 or 128 < child.returncode < 160:
        raise _killed(name, abs(child.returncode) % 128, stderr)
    return Finished(child.returncode, printed, stderr, seconds, peak)


def _killed(name: str, number: int, stderr: str) -> StageError:
    known = {each.value: each for each in signal.Signals}.get(number)
    message = f"{name} was killed by {known.name if known else number}\n{excerpt(stderr)}"
    return StageError(message.strip(), "crash" if known in _OWN_FAULT else "machine", signal=known)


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


def _wait(child: subprocess.Popen[bytes], group: int, journal: Journal) -> tuple[bool, int | None]:
    """Reap the child and end its process group. Returns (timed out, peak memory)."""
    done, expired = threading.Event(), threading.Event()
    sampled_peak = None

    def watch() -> None:
        nonlocal sampled_peak
        start, report_at, pause = time.monotonic(), 10, 0.001
        while not done.wait(pause):
            pause = min(2 * pause, 0.05)
            elapsed = time.monotonic() - start
            sampled_peak = _high_water(child.pid) or sampled_peak
            if elapsed > journal.time_left:
                expired.set()
                _kill_group(group)
            elif elapsed > report_at:
                journal.say(f"{journal.step}, {report_at} s so far")
                report_at += 30

    watcher = threading.Thread(target=watch, daemon=True)
    try:
        watcher.start()
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    finally:
        done.set()
        _kill_group(group)
        child.wait()
    watcher.join()
    # A child's ru_maxrss starts from its parent's, so below that only a sample tells the truth.
    if usage.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss:
        return expired.is_set(), usage.ru_maxrss * _RSS_UNIT
    return expired.is_set(), sampled_peak


def _high_water(pid: int) -> int | None:
    """The most memory that a running process has held so far."""
    try:
        status = Path(f"/proc/{pid}/status").read_bytes()
    except OSError:
        return None
    kibibytes = re.search(rb"VmHWM:\s*(\d+)", status)
    return int(kibibytes[1]) * 1024 if kibibytes else None


def _kill_group(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)
