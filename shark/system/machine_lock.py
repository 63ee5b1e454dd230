"""While a case is timed, nothing else of the suite runs on its cores, and nothing else is timed.

Each core has two bytes of one file, a lock and a gate. All other work holds its cores' locks
shared, and a timing holds them alone. Work passes through the gates, which a timing closes while
it waits, so that new work cannot keep it waiting for ever.
"""

import contextlib
import fcntl
import functools
import itertools
import logging
import os
import re
import struct
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from shark.system.log import log

_LOCKS, _GATES, _ANY_TIMING = 0, 1 << 20, 2 << 20  # where each starts in the file
_TIMING_SILENT_S, _NEXT_WORD_S = 10.0, 60.0
_Span = tuple[int, int]  # of bytes: the first, and how many
_next_word = 0.0  # when this process may speak of waiting again


@contextmanager
def shared() -> Iterator[None]:
    """For any work but a timing."""
    with _opened() as file:
        for first, count in _own_cores():
            _take(file, fcntl.F_RDLCK, (_GATES + first, count))
            _take(file, fcntl.F_RDLCK, (_LOCKS + first, count))
        if sys.platform == "linux":
            _lock(file, fcntl.F_UNLCK, (_GATES, _ANY_TIMING - _GATES), wait=False)
        yield


@contextmanager
def exclusive() -> Iterator[None]:
    """For a timing. Two on other cores would still share the memory, the caches and any GPU."""
    with _opened() as file:
        _take(file, fcntl.F_WRLCK, (_ANY_TIMING, 1))
        for start, (first, count) in itertools.product((_GATES, _LOCKS), _own_cores()):
            _take(file, fcntl.F_WRLCK, (start + first, count))
        yield


def _path() -> str:
    return f"{tempfile.gettempdir()}/shark-quiet-{os.getuid()}.lock"


@contextmanager
def _opened() -> Iterator[int]:
    file = os.open(_path(), os.O_RDWR | os.O_CREAT, 0o666)
    try:
        yield file
    finally:
        os.close(file)


def _own_cores() -> list[_Span]:
    return _cores_of(frozenset(os.sched_getaffinity(0))) if sys.platform == "linux" else [(0, 1)]


@functools.cache
def _cores_of(cpus: frozenset[int]) -> list[_Span]:
    """A physical core goes by the number of its first hardware thread."""
    cores = set()
    for cpu in cpus:
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        cores.add(int(re.split(r"\D", siblings.read_text())[0]) if siblings.exists() else cpu)
    firsts = sorted(core for core in cores if core - 1 not in cores)
    lasts = sorted(core for core in cores if core + 1 not in cores)
    return [(first, last - first + 1) for first, last in zip(firsts, lasts, strict=True)]


def _lock(file: int, kind: int, span: _Span, wait: bool) -> None:
    """Unlike lockf's, these locks belong to the open file, so threads keep one another out."""
    if sys.platform == "linux":
        command = fcntl.F_OFD_SETLKW if wait else fcntl.F_OFD_SETLK
        fcntl.fcntl(file, command, struct.pack("hhqqi4x", kind, os.SEEK_SET, *span, 0))
    else:  # a process cannot be kept to some cores there, so one lock is for all
        mode = fcntl.LOCK_SH if kind == fcntl.F_RDLCK else fcntl.LOCK_EX
        fcntl.flock(file, mode if wait else mode | fcntl.LOCK_NB)


def _take(file: int, kind: int, span: _Span) -> None:
    with contextlib.suppress(BlockingIOError):
        _lock(file, kind, span, wait=False)
        return
    taken = threading.Event()

    def keep_saying() -> None:
        while not taken.wait(_TIMING_SILENT_S):
            _say_waiting(file, kind, span)

    if kind == fcntl.F_RDLCK:
        _say_waiting(file, kind, span)
    threading.Thread(target=keep_saying, daemon=True).start()
    try:
        _lock(file, kind, span, wait=True)
    finally:
        taken.set()


def _say_waiting(file: int, kind: int, span: _Span) -> None:
    global _next_word
    if time.monotonic() < _next_word:
        return
    _next_word = time.monotonic() + _NEXT_WORD_S
    holders = "; ".join(_holders(file, kind, span)) or f"see lsof {_path()}"
    message = f"waiting, since a timing must have its cores to itself: {holders}"
    # Whatever the logger's level, since the Python API shows no other progress.
    log.handle(logging.makeLogRecord({"msg": message, "levelno": logging.INFO}))


def _holders(file: int, kind: int, span: _Span) -> list[str]:
    """Only Linux tells."""
    found = {}
    pattern = rf"^lock:.* OFDLCK +\w+ +(\w+) .*:{os.fstat(file).st_ino} (\d+) (\d+)$"
    for process in Path("/proc").glob("[0-9]*"):
        for mode, first, last in re.findall(pattern, _open_files(process), re.MULTILINE):
            overlaps = int(first) < sum(span) and span[0] <= int(last)
            if overlaps and (mode == "WRITE" or kind == fcntl.F_WRLCK):
                found[process] = _describe(process)
    return [each for each in found.values() if each]


def _open_files(process: Path) -> str:
    texts = []
    with contextlib.suppress(OSError):
        for info in (process / "fdinfo").iterdir():
            with contextlib.suppress(FileNotFoundError):
                texts.append(info.read_text(errors="replace"))
    return "".join(texts)


def _describe(process: Path) -> str:
    """Only its program's name: its command line may hold a password."""
    try:
        name, _, state = (process / "stat").read_text(errors="replace").rpartition(") ")
    except OSError:
        return ""
    holder = f"process {name}) holds the lock"
    if state[0] in "Tt":
        holder += f", and is suspended: resume it (kill -CONT {process.name}) or end it"
    return holder
