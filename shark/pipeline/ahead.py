"""While one case imports or compiles, other cores take the cases that come after it.

They are taken by threads, since the work is done in child processes. Quick cases gain nothing from
that, so in a warm run each case is run by its caller, when it is asked for.
"""

import collections
import math
import os
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future

from shark.errors import UsageError
from shark.schema.case import Case
from shark.schema.result import CaseResult
from shark.settings import Settings
from shark.system import children, limits, machine

_BYTES_A_JOB = 3 << 30
_SLOW_S, _LONG_S = 0.15, 0.6  # for a case that has ended, and for one that has not
_ENDING_S = 5


def jobs_for(settings: Settings) -> int:
    """How many cases may run at once."""
    if settings.timed:
        return 1
    if wanted := os.environ.get("SHARK_JOBS"):
        if not wanted.isdecimal() or int(wanted) < 1:
            raise UsageError(f"SHARK_JOBS is {wanted!r}; allowed: a whole number from 1")
        return int(wanted)
    return max(
        1, int(min(machine.cores(), limits.cpu_quota(), limits.free_memory() / _BYTES_A_JOB))
    )


class Ahead:
    """`cases` are those that will be asked for, in that order. Leaving the block stops the rest."""

    def __init__(self, run: Callable[[Case], CaseResult], cases: Iterable[Case], jobs: int) -> None:
        self._run, self._jobs = run, jobs
        self._waiting = collections.OrderedDict((case.id, case) for case in cases)
        self._running: dict[str, tuple[Case, float]] = {}  # with the time of its start
        self._results: dict[str, Future[CaseResult]] = {}
        self._seconds: collections.deque[float] = collections.deque(maxlen=4)
        self._is_first = True  # the first case also pays for starting the suite
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        self._helpers: list[threading.Thread] = []
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._least_memory = limits.free_memory() / 2

    def __enter__(self) -> "Ahead":
        if self._jobs > 1 and len(self._waiting) > 1:
            self._watcher.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._stopped.set()
        deadline = time.monotonic() + _ENDING_S  # one may be waiting for another run's lock
        for helper in self._helpers:
            helper.join(max(deadline - time.monotonic(), 0))

    def result(self, case: Case) -> CaseResult:
        while True:
            with self._lock:
                if future := self._results.pop(case.id, None):
                    break
                if len(self._running) < self._jobs:
                    self._begin(case)
                    break
            time.sleep(0.01)
        if future:
            return future.result()
        try:
            return self._run(case)
        finally:
            with self._lock:
                self._end(case)

    def _begin(self, case: Case) -> None:
        self._waiting.pop(case.id, None)
        self._running[case.id] = (case, time.monotonic())

    def _end(self, case: Case) -> None:
        _, start = self._running.pop(case.id)
        if not self._is_first:
            self._seconds.append(time.monotonic() - start)
        self._is_first = False

    def _take(self) -> tuple[Case, Future[CaseResult]] | None:
        """The next case for a helper, if there is room and it would help. The lock is held."""
        if self._stopped.is_set() or not self._waiting or len(self._running) >= self._jobs:
            return None
        oldest = min((start for _, start in self._running.values()), default=math.inf)
        if time.monotonic() - oldest < _LONG_S and max(self._seconds, default=0) < _SLOW_S:
            return None
        if self._running and limits.free_memory() < self._least_memory:
            return None
        # Another case of a row that is running would wait for the same import.
        busy = {case.row.folder for case, _ in self._running.values()}
        free = (case for case in self._waiting.values() if case.row.folder not in busy)
        case = next(free, None) or next(iter(self._waiting.values()))
        self._begin(case)
        future = self._results[case.id] = Future()
        return case, future

    def _watch(self) -> None:
        while self._waiting and not self._stopped.wait(0.05):
            with self._lock:
                self._helpers = [each for each in self._helpers if each.is_alive()]
                while taken := self._take():
                    self._helpers.append(
                        threading.Thread(None, self._help, args=[taken], daemon=True)
                    )
                    self._helpers[-1].start()

    def _help(self, taken: tuple[Case, Future[CaseResult]] | None) -> None:
        children.cancelled.set(self._stopped)
        while taken:
            case, future = taken
            try:
                future.set_result(self._run(case))
            except BaseException as error:
                future.set_exception(error)
            with self._lock:
                self._end(case)
                taken = self._take()
