"""Known failures: the marks of an xfail cell, and what each failure was.

`NAME.marks.json`, beside the list `NAME.csv`, holds those records: formats 1 and 2.
"""

from dataclasses import dataclass, field
from typing import Literal

from shark.errors import Stage
from shark.schema.entry import Ring

MARK_STAGES = ("import", "compile", "run", "compare", "timeout")


@dataclass(frozen=True)
class Mark:
    stage: str | None = None  # or `skip`. None is `True`: any stage, but not a timeout
    shape: str | None = None
    software: bool = False
    ring: Ring = "typical"  # any other is for a failure that the rings inside it do not show

    @property
    def word(self) -> str:
        """The mark without the prefixes that say where it applies."""
        return ("" if self.ring == "typical" else f"{self.ring}:") + (self.stage or "True")

    def applies(self, shape: str, software: bool) -> bool:
        return self.shape in (None, shape) and (software or not self.software)

    def __str__(self) -> str:
        parts = (self.shape, "software" if self.software else None, self.word)
        return ":".join(part for part in parts if part)


FORMAT = 2  # format 1 has no rings


@dataclass(frozen=True)
class Distance:
    """How far an output is from its golden, on its worst input set."""

    max_error: float | None  # None: it has a NaN or an infinity that the golden lacks
    snr_db: float | None  # None: no error at all, or no finite ratio


@dataclass(frozen=True)
class Failure:
    stage: Stage
    kind: Literal["error", "signal", "timeout"]
    diagnostic: str  # without the names and numbers that drift
    outputs: dict[str, Distance] = field(default_factory=dict)  # for a mismatch
    ring: Ring = "typical"  # the innermost that failed
    # Where that is not the typical ring: each set and output that failed, and those that came so
    # close to it that they may fail on another CPU.
    sets: tuple[str, ...] = ()
    close_sets: tuple[str, ...] = ()


@dataclass(frozen=True)
class KnownFailure:
    mark: str  # as `Mark.word` has it
    software: bool  # it was seen on a software device
    failure: Failure


@dataclass(frozen=True)
class MarksFile:
    format: int
    cases: dict[str, tuple[KnownFailure, ...]]  # by Case.key
