"""In a warm run of small models, a copy of this process takes every other case.

xdist's workers take longer to start than they would save there, and threads gain nothing.
"""

import collections
import time
from collections.abc import Callable

from shark.schema.case import Case
from shark.schema.result import CaseResult
from shark.system import machine
from shark.system.twin import Twin

_QUICK_S, _QUICK_IN_A_ROW = 0.2, 2


class Lookahead:
    def __init__(self, run: Callable[[Case], CaseResult]) -> None:
        self._run = run
        self._twin: Twin[Case, CaseResult] | None = None
        self._given: Case | None = None
        self._quick = collections.deque([False], _QUICK_IN_A_ROW)

    def result(self, case: Case, following: Case | None) -> CaseResult:
        start, result = time.monotonic(), None
        if self._twin and self._given:
            answer = self._twin.receive()
            result, self._given = answer if self._given == case else None, None
        elif following and all(self._quick) and case.kind == following.kind == "cpu":
            self._hand_over(following)
        result = result or self._run(case)  # also if the twin has died
        self._quick.append(time.monotonic() - start < _QUICK_S and not result.red)
        return result

    def _hand_over(self, case: Case) -> None:
        if not self._twin and machine.cores() > 1:
            self._twin = Twin.start(self._run)
        if self._twin:
            self._twin.send(case)
            self._given = case

    def close(self) -> None:
        if self._twin:
            self._twin.stop()
