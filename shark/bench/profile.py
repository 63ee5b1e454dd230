"""The time of each dispatch: from a profile of the real run, or else from each one alone."""

import contextlib
import dataclasses
import shlex
import shutil
import statistics
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from shark.errors import StageError
from shark.schema.result import Dispatch, Profile
from shark.system import quiet
from shark.system.journal import Journal
from shark.toolchain import dispatches, timer
from shark.toolchain.diagnostics import Rejected
from shark.toolchain.dispatches import DispatchSource, Standalone
from shark.toolchain.module import Module

_WARMUP = 1
_MIN_CALLS, _MAX_CALLS, _BUDGET_S = 2, 20, 0.5
_ALONE_SAMPLES = 5


def profile(module: Module, estimate: float, scratch: Path, journal: Journal) -> Profile:
    """`estimate` is a rough time of one call, which decides how many are made."""
    sources = dispatches.sources(module.path.parent)
    count = _WARMUP + max(_MIN_CALLS, min(_MAX_CALLS, int(_BUDGET_S / estimate)))
    with quiet.timing():
        profiled = timer.profile_calls(module, count, scratch, journal)
    if profiled:
        return from_events(sources, *profiled)
    journal.warn(f"{module.device.kind} has no profile in this IREE: each dispatch was timed alone")
    return one_by_one(module, scratch, journal)


def from_events(
    sources: Sequence[DispatchSource], calls: Sequence[float], events: Mapping[str, Sequence[float]]
) -> Profile:
    """`calls` and each dispatch's `events` begin with the warm-up."""
    timed = len(calls) - _WARMUP
    figures = {}
    for source in sources:
        if durations := events.get(source.name):
            kept = durations[len(durations) * _WARMUP // len(calls) :]
            figures[source] = (len(kept) / timed, sum(kept) / timed)
    return Profile("profile", statistics.fmean(calls[_WARMUP:]), _ranked(figures))


def one_by_one(module: Module, scratch: Path, journal: Journal) -> Profile:
    sources = dispatches.sources(module.path.parent)
    commands = {}
    with quiet.working():
        alone = dispatches.standalone(module, scratch, journal)
        for source in sources:
            if mlir := alone.benchmark(source):
                built = scratch / f"{source.number}.vmfb"
                with contextlib.suppress(Rejected):
                    _, commands[source] = dispatches.build_benchmark(module, mlir, built, journal)
    if missing := len(sources) - len(commands):
        journal.warn(
            f"{journal.label}: left out {missing} dispatches that are dynamic or do not build alone"
        )
    figures = {}
    with quiet.timing():
        for source, argv in commands.items():
            seconds = statistics.median(timer.time_calls(argv, _ALONE_SAMPLES, journal).samples)
            calls = alone.calls.get(source.name, 1)
            figures[source] = (float(calls), calls * seconds)
    return Profile("standalone", None, _ranked(figures))


def _ranked(figures: Mapping[DispatchSource, tuple[float, float]]) -> tuple[Dispatch, ...]:
    total = sum(seconds for _, seconds in figures.values()) or 1
    found = [
        Dispatch(source.number, source.name, calls, seconds, seconds / total, source.layers)
        for source, (calls, seconds) in figures.items()
    ]
    return tuple(sorted(found, key=lambda each: -each.seconds))


def save_chosen(
    whole: Profile,
    numbers: Collection[int],
    module: Module,
    folder: Path,
    scratch: Path,
    journal: Journal,
) -> Profile:
    """Keep only these dispatches, each with its source and a benchmark of its own in `folder`."""
    sources = [x for x in dispatches.sources(module.path.parent) if x.number in numbers]
    for number in sorted(set(numbers) - {source.number for source in sources}):
        # Identical dispatches are merged into the first, so the numbers have gaps.
        journal.warn(f"{journal.label} has no dispatch {number}")
    commands: dict[str, str] = {}
    if sources:
        with quiet.working():
            alone = dispatches.standalone(module, scratch, journal)
            commands = {x.name: _save(x, alone, module, folder, journal) for x in sources}
    chosen = (x for x in whole.dispatches if x.name in commands)
    kept = tuple(dataclasses.replace(x, command=commands[x.name]) for x in chosen)
    return dataclasses.replace(whole, dispatches=kept)


def _save(
    source: DispatchSource,
    alone: Standalone,
    module: Module,
    folder: Path,
    journal: Journal,
) -> str:
    own = folder / f"dispatch_{source.number}"
    own.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source.path, own / "source.mlir")
    if not (written := alone.benchmark(source)):
        journal.warn(
            f"{journal.label}: dispatch {source.number} is dynamic; only its source is saved"
        )
        return ""
    mlir = shutil.copyfile(written, own / "benchmark.mlir")
    try:
        steps = dispatches.build_benchmark(module, mlir, own / "benchmark.vmfb", journal)
    except Rejected as error:
        journal.warn(f"{journal.label}: dispatch {source.number} does not build alone: {error}")
        return ""
    try:
        timer.time_calls(steps[1], 1, journal)
    except StageError as error:  # its inputs are zeros, which the real run never gave it
        journal.warn(f"{journal.label}: dispatch {source.number} does not run alone: {error}")
    lines = [shlex.join(map(str, step)) for step in steps]
    (own / "rerun.sh").write_text("#!/bin/sh\nset -e\n" + "\n".join(lines) + "\n", encoding="utf-8")
    (own / "rerun.sh").chmod(0o755)
    return lines[1]
