"""A night's paired timings and its verdict, described in docs/reference.md."""

from dataclasses import dataclass

from shark.schema.changes import Changes, Figure, Latency, Toolchain

FORMAT = 1
VERDICT_FORMAT = 2  # 1 had what changed by kind, and not by case
MAX_REDUCED_BYTES = 20 << 20  # a larger one is not much of a bug report, and stays on its machine


@dataclass(frozen=True)
class Reference:
    """All that it takes to compile a case again as one night did, on any machine."""

    started: str  # that night's time
    commit: str
    toolchain: Toolchain
    flags: tuple[str, ...]  # the row's, with presets not yet expanded
    run_flags: tuple[str, ...]

    def builds_like(self, other: "Reference") -> bool:
        return self.toolchain.same_build(other.toolchain) and self.has_flags_of(other)

    def has_flags_of(self, other: "Reference") -> bool:
        return (self.flags, self.run_flags) == (other.flags, other.run_flags)

    def __str__(self) -> str:
        return f"{self.started[:10]}_{self.commit[:7]}".removesuffix("_")


@dataclass(frozen=True)
class Bases:
    """What a case is timed against."""

    base: Reference  # its last night that was not slower
    anchor: Reference  # where its speed was last accepted, or gained. This catches a creep

    @property
    def references(self) -> tuple[Reference, ...]:
        """The base, and then the anchor unless it would give the same module."""
        same = self.anchor == self.base or self.anchor.builds_like(self.base)
        return (self.base,) if same else (self.base, self.anchor)


@dataclass(frozen=True)
class Trial:
    """Tonight's module against that of an earlier night."""

    reference: Reference
    latency: Latency
    moved: tuple[Figure, ...] = ()  # the dispatches that hold most of a slowdown
    obsolete: bool = False  # the earlier build is lost, or cannot pass the case as it is now
    failure: str = ""  # how tonight's module failed while it was being timed, if it did


@dataclass(frozen=True)
class TimedCase:
    tonight: Reference
    against_base: Trial | None = None  # None on its first night
    against_anchor: Trial | None = None  # None too while the anchor is the base

    @property
    def trials(self) -> list[Trial]:
        return [each for each in (self.against_base, self.against_anchor) if each]


@dataclass(frozen=True)
class PartTimings:
    """paired.json, among the results of one part of a night."""

    format: int
    cases: dict[str, TimedCase]
    finished: bool = True


@dataclass(frozen=True)
class Night:
    """verdict.json, among a night's results."""

    format: int
    problems: tuple[str, ...]  # why it is red
    changes: Changes | None  # None if no case had a base
    cases: dict[str, TimedCase]


@dataclass(frozen=True)
class Acceptance:
    cases: tuple[str, ...]
    reason: str
    accepted: str  # when


@dataclass(frozen=True)
class Acceptances:
    """accepted.json, beside a night's verdict: cases whose speed that night is the new normal."""

    format: int
    items: tuple[Acceptance, ...]


@dataclass(frozen=True)
class ReducedFolder:
    cases: tuple[str, ...]  # all that have its failure. The first is the one that was reduced
    folder: str  # under reduced/
    files: tuple[str, ...]
    lines: int


@dataclass(frozen=True)
class ReducedIndex:
    """reduced.json, beside a night's verdict: the reproducers that are stored with the night."""

    format: int
    items: tuple[ReducedFolder, ...]
