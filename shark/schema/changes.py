"""What changed between two runs, as `shark compare --json` writes it: format 1."""

from dataclasses import dataclass
from typing import Literal

FORMAT = 1

Verdict = Literal["slower", "faster", "no change", "inconclusive", "incomparable"]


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


@dataclass(frozen=True)
class Latency:
    case: str
    verdict: Verdict
    base: float
    new: float
    shift: Shift | None = None
    note: str = ""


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
