"""Dispatches against the machine's limits."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from shark.bench import cost
from shark.bench.peaks import Peaks
from shark.schema.result import Dispatch, Profile
from shark.toolchain import dispatches, operators


@dataclass(frozen=True)
class Point:
    """One dispatch. FLOPs and bytes are for one call of it, and times for all of its calls."""

    dispatch: Dispatch
    flops: float | None  # None: it holds an operator that has no rule
    bytes: int
    bound: str = ""  # compute or memory
    lost_seconds: float | None = None  # beyond the time that it would take at the roof


def place(
    profile: Profile, module_folder: Path, peaks: Peaks, rules: Mapping[str, cost.Rule]
) -> list[Point]:
    """The profile's dispatches, those that lose most time first."""
    sources = {source.name: source for source in dispatches.sources(module_folder)}
    points = []
    for dispatch in profile.dispatches:
        listing = operators.read(sources[dispatch.name].path)
        total = cost.total_of([cost.cost_of(op, rules) for op in listing.operators])
        if total.uncounted:
            points.append(Point(dispatch, None, listing.bound_bytes))
            continue
        computing, moving = total.flops / peaks.flops, listing.bound_bytes / peaks.bandwidth
        lost = max(dispatch.seconds - dispatch.calls * max(computing, moving), 0)
        bound = "compute" if computing >= moving else "memory"
        points.append(Point(dispatch, total.flops, listing.bound_bytes, bound, lost))
    return sorted(points, key=lambda x: -1 if x.lost_seconds is None else x.lost_seconds)[::-1]
