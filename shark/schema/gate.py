"""What `shark gate` found: format 1, described in docs/formats.md."""

from dataclasses import dataclass
from typing import Literal

from shark.schema.changes import Figure, Latency
from shark.schema.toolchain import Toolchain

FORMAT = 1

Finding = Literal[
    "new failure",
    "mark no longer holds",
    "not checked",  # for a reason that is not IREE's
    "fails on both sides",
    "fixed",
    "newly marked",  # it passes on the base, and is a known failure on the new side
    "known failure",
    "passes",
    "compiles",  # and was not run
    "skipped",
]
RED_FINDINGS = ("new failure", "mark no longer holds")


@dataclass(frozen=True)
class GateSide:
    name: str  # as it was typed
    toolchain: Toolchain


@dataclass(frozen=True)
class DispatchChanges:
    """The dispatches whose generated code differs between two modules."""

    changed: tuple[str, ...]
    added: tuple[str, ...]
    removed: tuple[str, ...]
    same: int


@dataclass(frozen=True)
class GateCase:
    id: str
    finding: Finding
    base: str  # its outcome there
    new: str
    message: str = ""
    command: str = ""  # shows the finding again
    latency: Latency | None = None  # where both sides gave the right outputs
    figures: tuple[Figure, ...] = ()  # those that need no timing, changed or not
    dispatches: DispatchChanges | None = None  # where the modules differ
    moved: tuple[Figure, ...] = ()  # the dispatches that hold most of a change in latency

    @property
    def verdict(self) -> str:
        return self.latency.verdict if self.latency else ""

    @property
    def red(self) -> bool:
        return self.finding in RED_FINDINGS or self.verdict == "slower"


@dataclass(frozen=True)
class Gate:
    format: int
    base: GateSide
    new: GateSide
    threshold: float
    false_alarm: float  # the chance of any, over all these cases
    budget: float
    cases: tuple[GateCase, ...]
    problems: tuple[str, ...] = ()  # what makes it red, other than its cases

    @property
    def red(self) -> bool:
        return bool(self.problems) or any(case.red for case in self.cases)
