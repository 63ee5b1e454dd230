"""Telling a tool that failed from a machine that ran out of disk or memory under it."""

import contextlib
import math
import os
import re
import resource
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from shark.text import scaled

_FULL_DISK = re.compile("No space left on device|Disk quota exceeded|File too large")
# From the C library and its loader, C++, LLVM, IREE's runtime, Python and the frameworks.
_NO_MEMORY = re.compile(
    r"Cannot allocate memory|failed to map segment|bad_alloc|out of memory|MemoryError"
    r"|allocation failed|(failed|unable) to allocate|can't allocate memory"
    r"|Resource temporarily unavailable|can't start new thread|thread creation failed"
    r"|pthread_create.{0,40}failed|RESOURCE_EXHAUSTED; (mmap|libc allocator|system allocator)",
    re.IGNORECASE,
)
_CGROUP = Path("/sys/fs/cgroup")
_FULL_BYTES = 256 << 10  # a file system refuses a large write before its last blocks are gone


@dataclass(frozen=True)
class Memory:
    """What was seen of a process's memory, in bytes. None where it ended too soon to be seen."""

    resident_peak: int | None = None
    address_peak: int | None = None
    address_cap: int | None = None  # ulimit -v or -d


def memory_of(pid: int) -> Memory | None:
    """For a process that is running, on Linux. Of a script around a tool, the larger one's."""
    inner: list[str] = []
    with contextlib.suppress(OSError):
        inner = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    seen = filter(None, [_own_memory(pid), *(memory_of(int(each)) for each in inner)])
    return max(seen, key=lambda each: each.resident_peak or 0, default=None)


def _own_memory(pid: int) -> Memory | None:
    try:
        status = Path(f"/proc/{pid}/status").read_text(errors="replace")
    except OSError:
        return None
    peaks = dict(re.findall(r"^(VmHWM|VmPeak):\s*(\d+)", status, re.MULTILINE))
    return Memory(int(peaks["VmHWM"]) << 10, int(peaks["VmPeak"]) << 10) if peaks else None


def address_cap(pid: int) -> int | None:
    """A script around a tool may have set a limit of its own, which Linux can tell us."""
    kinds = (resource.RLIMIT_AS, resource.RLIMIT_DATA)
    if sys.platform == "linux":
        caps = [resource.prlimit(pid, kind)[0] for kind in kinds]
    else:
        caps = [resource.getrlimit(kind)[0] for kind in kinds]
    return min((cap for cap in caps if cap != resource.RLIM_INFINITY), default=None)


def full_disk(folders: Iterable[Path]) -> Path | None:
    """One of the folders whose file system has no blocks or no inodes left."""
    for folder in folders:
        if folder.exists():
            disk = os.statvfs(folder)
            no_blocks = disk.f_blocks and disk.f_bavail * disk.f_frsize < _FULL_BYTES
            if no_blocks or (disk.f_files and not disk.f_favail):
                return folder
    return None


def shortage_in(said: str) -> tuple[str, str] | None:
    """What a tool's or a framework's words say has run out, and the line that says so."""
    for what, pattern in (("the disk is full", _FULL_DISK), ("memory ran out", _NO_MEMORY)):
        if found := pattern.search(said):
            start, end = said.rfind("\n", 0, found.start()) + 1, said.find("\n", found.end())
            return what, said[start : end if end >= 0 else None]
    return None


def pressing_cap(memory: Memory) -> str:
    """A process that meets its cap often dies without a word. Empty if it was far from any."""
    if memory.address_cap is None:
        return ""
    if memory.address_peak and memory.address_peak < memory.address_cap / 2:
        return ""
    return f"its memory is capped at {scaled(memory.address_cap, 'B')} (ulimit)"


def free_memory() -> int:
    """The bytes that this process could have, within its container. On macOS, all there are."""
    if sys.platform != "linux":
        return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    free = _number_after("MemAvailable:", Path("/proc/meminfo")) << 10
    with contextlib.suppress(OSError, ValueError):  # with no limit, it says "max"
        most = int((_CGROUP / "memory.max").read_text())
        free = min(free, most - _number_after("anon", _CGROUP / "memory.stat"))
    return free


def _number_after(word: str, path: Path) -> int:
    words = path.read_text().split()
    return int(words[words.index(word) + 1])


def cpu_quota() -> float:
    """The cores' worth of time that this process's container may use."""
    with contextlib.suppress(OSError, ValueError):
        quota, period = map(int, (_CGROUP / "cpu.max").read_text().split())
        return math.ceil(quota / period)
    return math.inf
