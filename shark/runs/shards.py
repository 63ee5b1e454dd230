"""Dividing a run among machines."""

import collections
import heapq
import statistics
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from shark.runs.record import read_run
from shark.schema.case import Case
from shark.system.files import key_of


def durations(earlier: Path | None) -> dict[str, float]:
    """The seconds that each model took in an earlier run."""
    seconds: dict[str, float] = collections.defaultdict(float)
    for result in read_run(earlier).results if earlier else ():
        seconds[f"{result.model} {result.framework}"] += sum(result.seconds.values())
    return seconds


def divide(
    cases: Sequence[Case], shard: tuple[int, int], seconds: Mapping[str, float]
) -> tuple[set[str], str]:
    """The ids of one shard's cases, and a digest of the whole division."""
    index, count = shard
    models = {case.id: f"{case.row.name} {case.row.framework}" for case in cases}
    shard_of = assign(models.values(), count, seconds)
    division = {case: shard_of[model] for case, model in models.items()}
    own = {case for case, number in division.items() if number == index}
    return own, key_of(division) if division else ""


def assign(models: Iterable[str], count: int, seconds: Mapping[str, float]) -> dict[str, int]:
    """Each model's shard, from 1: the longest first, each to the shard with the least so far."""
    names = set(models)
    usual = statistics.median([seconds[name] for name in names if name in seconds] or [1])
    weights = {name: seconds.get(name, usual) for name in names}
    loads, shards = [(0.0, 0, index) for index in range(1, min(count, len(names)) + 1)], {}
    for name in sorted(names, key=lambda name: (-weights[name], name)):
        load, size, shards[name] = loads[0]
        heapq.heapreplace(loads, (load + weights[name], size + 1, shards[name]))
    return shards
