"""IREE's time beside another engine's, layer by layer. It is part of a case's result."""

import re
from dataclasses import dataclass

_HEAVY = re.compile(
    r"(?i)conv(?!ert)|matmul|gemm|mmt4d|attention|linear|(^|[_:])(add|b)?mm$|lstm|gru"
)


def is_heavy(name: str) -> bool:
    """Whether a kernel or operator is a product of some kind, to which lighter ones get fused."""
    return bool(_HEAVY.search(name))


@dataclass(frozen=True)
class Kernel:
    """One step of one call, as an engine's profiler saw it."""

    name: str
    seconds: float
    layers: tuple[str, ...]  # first the one whose work it mainly is, then those fused to it


@dataclass(frozen=True)
class Trace:
    call_seconds: float
    kernels: tuple[Kernel, ...]


@dataclass(frozen=True)
class GapLine:
    """A group of layers, and its repeats in the model's other blocks."""

    layers: tuple[str, ...]  # of the first repeat; the one with the most time leads
    repeats: int
    iree_seconds: float  # of all repeats, like the next
    other_seconds: float
    dispatches: tuple[str, ...]  # the longest first, like the next
    kernels: tuple[str, ...]

    @property
    def lost_seconds(self) -> float:
        return self.iree_seconds - self.other_seconds


@dataclass(frozen=True)
class Gap:
    engine: str
    iree_seconds: float  # of a whole call, like the next
    other_seconds: float
    iree_unmatched: float  # the share of that which is in no line, like the next
    other_unmatched: float
    lines: tuple[GapLine, ...]  # the most time lost first
