"""Dividing a run among machines."""

import heapq
import statistics
from collections.abc import Iterable, Mapping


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
