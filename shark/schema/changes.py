"""What changed between two runs: gate.json, `shark compare --json` and part of a night's verdict.

Format 1, described in docs/reference.md.
"""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Toolchain:
    version: str  # as the compiler gives it. A rebuild can keep it
    compiler: str  # a SHA-256 of its files; empty if a script hides which those are
    runtime: str  # likewise
    release: str = ""  # the number by which pip installs this very build, if there is one

    def same_runtime(self, other: "Toolchain") -> bool:
        return bool(self.runtime) and self.runtime == other.runtime

    def same_build(self, other: "Toolchain") -> bool:
        return bool(self.compiler) and self.compiler == other.compiler and self.same_runtime(other)


FORMAT = 1

Finding = Literal[
    "new failure",
    "mark no longer holds",
    "vanished",  # the new side lacks it, skips it, or only compiles what the base ran
    "fails on both sides",
    "fixed",
    "newly marked",  # it passes on the base, and is a known failure on the new side
    "known failure",
    "passes",
    "compiles",  # and was not run
    # With these, a side has no result that is IREE's doing:
    "not checked",  # the new side failed for another reason
    "not compared",  # the base did
    "newly checked",  # the base lacks it, or skips it
    "skipped",
]
RED_FINDINGS: tuple[Finding, ...] = ("new failure", "mark no longer holds", "vanished")

Verdict = Literal[
    "slower",
    "faster",
    "no change",
    "inconclusive",
    "incomparable",
    # Only where modules are timed in pairs:
    "not slower",  # a slowdown is ruled out, and a gain is not
    "identical",  # the same code would run, so nothing was timed
]
UNDECIDED = ("inconclusive", "incomparable")


@dataclass(frozen=True)
class RatioEstimate:
    """The new time over the base's."""

    ratio: float
    interval: tuple[float, float] | None  # None: the timings give none


@dataclass(frozen=True)
class Latency:
    case: str
    verdict: Verdict
    base: float | None  # seconds a call; None if it was not timed
    new: float | None
    shift: RatioEstimate | None = None
    note: str = ""
    pairs: tuple[tuple[float, float], ...] = ()  # base and new, where they were timed in turns


@dataclass(frozen=True)
class Figure:
    """A measurement on both sides. No figure fails a comparison."""

    case: str
    what: str
    unit: str
    base: float
    new: float


@dataclass(frozen=True)
class DispatchChanges:
    """The dispatches whose generated code differs between two modules."""

    changed: tuple[str, ...]
    added: tuple[str, ...]
    removed: tuple[str, ...]
    same: int


@dataclass(frozen=True)
class CaseChange:
    id: str
    finding: Finding
    base: str  # its outcome there
    new: str
    message: str = ""
    command: str = ""  # shows the finding again, or decides the timing
    latency: Latency | None = None  # where both sides gave the right outputs
    figures: tuple[Figure, ...] = ()  # all but latency, changed or not
    dispatches: DispatchChanges | None = None  # in a gate, where the modules differ
    moved: tuple[Figure, ...] = ()  # the dispatches that hold most of a change in latency

    @property
    def verdict(self) -> str:
        return self.latency.verdict if self.latency else ""

    @property
    def red(self) -> bool:
        return self.finding in RED_FINDINGS or self.verdict == "slower"


@dataclass(frozen=True)
class GateSide:
    name: str  # as it was typed
    toolchain: Toolchain


@dataclass(frozen=True, kw_only=True)
class Changes:
    format: int = FORMAT
    cases: tuple[CaseChange, ...]
    problems: tuple[str, ...] = ()  # what makes it red, other than its cases
    notes: tuple[str, ...] = ()
    threshold: float | None = None
    # Only a gate has these:
    base: GateSide | None = None
    new: GateSide | None = None
    false_alarm: float = 0  # the chance of any, over all these cases
    budget: float = 0

    @property
    def red(self) -> bool:
        return bool(self.problems) or any(case.red for case in self.cases)

    @property
    def latencies(self) -> list[Latency]:
        return [case.latency for case in self.cases if case.latency]

    def with_finding(self, *findings: Finding) -> list[CaseChange]:
        return [case for case in self.cases if case.finding in findings]
