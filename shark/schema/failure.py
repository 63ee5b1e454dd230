"""What a failure was, in the terms that stay the same from run to run.

`NAME.marks.json`, beside the list `NAME.csv`, holds one for each known failure: format 1.
"""

from dataclasses import dataclass, field
from typing import Literal

from shark.errors import Stage

FORMAT = 1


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


@dataclass(frozen=True)
class KnownFailure:
    mark: str  # the stage in the xfail cell, or "True"
    software: bool  # it was seen on a software device
    failure: Failure


@dataclass(frozen=True)
class MarksFile:
    format: int
    cases: dict[str, tuple[KnownFailure, ...]]  # by Case.key
