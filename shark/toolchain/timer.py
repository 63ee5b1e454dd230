"""Timing and profiling a module with iree-benchmark-module."""

import collections
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from shark.errors import StageError
from shark.system import process
from shark.system.journal import Journal
from shark.toolchain.module import Module
from shark.toolchain.runner import run_tool

TOOL = "iree-benchmark-module"
_SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0}


@dataclass(frozen=True)
class Timed:
    samples: list[float]  # seconds a call
    peak_bytes: int | None


def benchmark_command(module: Module) -> list[str]:
    return module.command(TOOL, module.program.timed_set)


def time_calls(argv: Sequence[str | Path], count: int, journal: Journal) -> Timed:
    """Take `count` samples in one process, each of one call."""
    counts = ["--benchmark_min_time=1x", f"--benchmark_repetitions={count}"]
    finished = run_tool(TOOL, [*argv, *counts, "--benchmark_format=json"], journal)
    samples = parse_samples(finished.stdout)
    if len(samples) < count:
        raise StageError(f"{TOOL} reported {len(samples)} of {count} timings")
    return Timed(samples, finished.peak_bytes)


def parse_samples(report: str) -> list[float]:
    try:
        runs = json.loads(report)["benchmarks"]
    except (ValueError, KeyError) as error:
        raise StageError(f"{TOOL} left its report unfinished") from error
    for run in runs:
        if run.get("error_occurred"):
            raise StageError(f"{TOOL}: {run['error_message']}")
    return [x["real_time"] * _SECONDS[x["time_unit"]] for x in runs if x["run_type"] == "iteration"]


def profile_calls(
    module: Module, count: int, scratch: Path, journal: Journal
) -> tuple[list[float], dict[str, list[float]]] | None:
    """Each call's time, and each dispatch's durations in order. None if there is no profile."""
    if not (reader := module.tools.find("iree-profile")):
        return None
    file = scratch / "run.profile"
    mode = f"--device_profiling_mode={module.device.backend.profile_mode},executable-metadata"
    try:
        timed = time_calls(
            [*benchmark_command(module), mode, f"--device_profiling_output={file}"], count, journal
        )
    except StageError as error:
        if error.cause in ("error", "setup"):  # this runtime or driver does not know the mode
            return None
        raise
    events = scratch / "events.jsonl"
    argv = [reader, "dispatch", "--format=jsonl", "--dispatch_events", file]
    if process.run(argv, journal, stdout=events).status:
        return None
    durations = collections.defaultdict(list)
    with events.open("rb") as lines:
        for event in map(json.loads, lines):
            if event["type"].endswith("dispatch_event") and event["valid"]:
                durations[event["key"]].append(event["duration_ns"] * 1e-9)
    return (timed.samples, dict(durations)) if durations else None
