"""Dividing a run among machines, and joining its parts again."""

import collections
import dataclasses
import heapq
import statistics
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from shark.errors import SharkError
from shark.runs.across import with_other_devices
from shark.runs.record import read_run
from shark.schema.case import Case
from shark.schema.result import CaseResult, Record, Run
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


def merge(parts: Sequence[Record], expected: int = 0) -> Record:
    """Missing shards are among the merged run's problems. Parts that do not belong are refused."""
    runs = [part.run for part in parts]
    results = [result for part in parts for result in part.results]
    if len({run.list_hash for run in runs}) > 1:
        raise SharkError("the runs are of different lists")
    if len(commits := {run.commit[:7] for run in runs} - {""}) > 1:
        raise SharkError(f"the runs are of different commits: {', '.join(sorted(commits))}")
    _require_one_compiler(runs, results)
    selected = collections.Counter(case for run in runs for case in run.selected)
    if repeated := [case for case, count in selected.items() if count > 1]:
        raise SharkError(f"{len(repeated)} cases are in more than one run, such as {repeated[0]}")
    lost = missing_shards(runs)
    if len(runs) < expected:
        lost.append(f"only {len(runs)} of {expected} parts left results")
    problems = tuple(dict.fromkeys([*lost, *(each for run in runs for each in run.problems)]))
    finished = not lost and all(run.finished for run in runs) and len(results) == len(selected)
    merged = dataclasses.replace(
        min(runs, key=lambda run: run.started),
        selected=tuple(selected),
        shard=None,
        plan="",
        finished=finished,
        green=finished and all(run.green for run in runs),
        problems=problems,
    )
    return Record(merged, with_other_devices(results))


def _require_one_compiler(runs: Sequence[Run], results: Sequence[CaseResult]) -> None:
    """A named device may have an IREE of its own."""
    by_device = collections.defaultdict(set, {"": {run.versions["iree-compile"] for run in runs}})
    for result in results:
        by_device[result.device if result.device_kind else ""].add(result.compiler)
    for found in by_device.values():
        if len(compilers := found - {"", "unknown"}) > 1:
            raise SharkError(f"the runs are of different compilers: {', '.join(sorted(compilers))}")


def missing_shards(runs: Sequence[Run]) -> list[str]:
    """Shards belong together if they divided the same cases in the same way."""
    plans = collections.defaultdict(set)
    for run in runs:
        if run.shard:
            index, count = map(int, run.shard.split("/"))
            plans[run.plan, count].add(index)
    other = " (or divided other cases: give each the same options)" if len(plans) > 1 else ""
    return [
        f"shard {index}/{count} is missing{other}"
        for (_, count), present in plans.items()
        for index in range(1, count + 1)
        if index not in present
    ]
