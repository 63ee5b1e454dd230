"""How much of the CPU other programs take while something is timed. Only Linux tells."""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

_MOST = 0.95  # a program that is ready to run always gets some


def watch(threads: int) -> Callable[[], float]:
    """A function that gives the share of so many threads' time that others have had since now."""
    if sys.platform != "linux":
        return lambda: 0.0
    cpus = os.sched_getaffinity(0)
    start, before = time.monotonic(), _others_seconds(cpus)

    def taken() -> float:
        others = (_others_seconds(cpus) - before) / (time.monotonic() - start)
        spare = max(len(cpus) - threads, 0)
        return min(max(others - spare, 0) / (len(cpus) - spare), _MOST)

    return taken


def _others_seconds(cpus: set[int]) -> float:
    """The time that the CPUs were busy or stolen, less that of this process and its children."""
    names, ticks = {f"cpu{number}" for number in cpus}, 0
    for name, *counts in map(str.split, Path("/proc/stat").read_text().splitlines()):
        if name in names:
            user, nice, system, _idle, _waiting, *interrupts_and_steal = map(int, counts[:8])
            ticks += user + nice + system + sum(interrupts_and_steal)
    return ticks / os.sysconf("SC_CLK_TCK") - sum(os.times()[:4])
