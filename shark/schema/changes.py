"""What changed between two runs, as `shark compare --json` writes it: format 1."""

from dataclasses import dataclass
from typing import Literal

FORMAT = 1

Verdict = Literal[
    "slower",
    "faster",
    "no change",
    "inconclusive",
    "incomparable",
    # Only where a whole list is timed in pairs:
    "not slower",  # a slowdown is ruled out, and a gain is not
    "identical",  # the same code would run, so nothing was timed
]
UNDECIDED = ("inconclusive", "incomparable")

_LEAST_SECONDS = 1
_LEAST_RATIO = {
    "largest error": 2,
    "module size": 1.02,
    "compile time": 1.25,
    "compile memory": 1.15,
    "run memory": 1.15,
}


@dataclass(frozen=True)
class Shift:
    """New over base."""

    ratio: float
    interval: tuple[float, float] | None  # None: too few processes to tell
    p: float = 1.0


@dataclass(frozen=True)
class OutcomeChange:
    case: str
    base: str
    new: str
    message: str = ""


@dataclass(frozen=True)
class Figure:
    case: str
    what: str
    unit: str
    base: float
    new: float

    @property
    def notable(self) -> bool:
        """Whether the change is worth a line. No figure fails a comparison."""
        low, high = sorted((self.base, self.new))
        if self.unit == "s" and high - low < _LEAST_SECONDS:
            return False
        return high > low * _LEAST_RATIO.get(self.what, 1)


@dataclass(frozen=True)
class Latency:
    case: str
    verdict: Verdict
    base: float | None  # seconds a call; None if it was not timed
    new: float | None
    shift: Shift | None = None
    note: str = ""
    pairs: tuple[tuple[float, float], ...] = ()  # base and new, where they were timed in turns


@dataclass(frozen=True)
class Changes:
    format: int
    new_failures: list[OutcomeChange]
    newly_marked: list[OutcomeChange]
    fixes: list[OutcomeChange]
    vanished: list[OutcomeChange]
    latency: list[Latency]
    figures: list[Figure]
    dispatches: list[Figure]
    notes: list[str]

    @property
    def regressed(self) -> bool:
        slower = any(each.verdict == "slower" for each in self.latency)
        return bool(self.new_failures or self.vanished or slower)
