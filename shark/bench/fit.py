"""Whether a module fits its row's limits, at its first size and at its largest."""

import dataclasses
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from shark.bench import crowding, engines, largest, limits, memory, stats
from shark.bench.stats import Plan
from shark.errors import StageError
from shark.schema.cells import Latency
from shark.schema.entry import InputSet
from shark.schema.result import Limit, Timing
from shark.schema.row import Row
from shark.store.cache import Cache
from shark.system import machine_lock
from shark.system.journal import Journal
from shark.system.log import Progress, log
from shark.text import first_line
from shark.toolchain import flags, runner
from shark.toolchain.module import Module

# A timing that has its calls and cannot tell gets further rounds, within both of these.
_MOST_ROUNDS, _PATIENCE_S = 4, 60
_LEAST_CALL_S = 1e-4  # with what the tool does between two calls
_DEADLINE_SHARE = 0.8


@dataclass(frozen=True)
class Fit:
    timings: tuple[Timing, ...]  # of the timed set, and then of the larger ones
    limits: tuple[Limit, ...]

    @property
    def peak_bytes(self) -> int | None:
        return max((each.peak_bytes for each in self.timings if each.peak_bytes), default=None)

    @property
    def problem(self) -> StageError | None:
        """Only a limit that is surely exceeded is IREE's failure."""
        if over := [str(each) for each in self.limits if each.verdict == "over"]:
            return StageError("\n".join(over))
        if undecided := [str(each) for each in self.limits if each.verdict == "undecided"]:
            advice = ["time it again on an idle machine, or leave more room under the limit"]
            return StageError("\n".join(undecided), "machine", advice=advice)
        return None


def measure(module: Module, row: Row, cache: Cache, journal: Journal) -> Fit:
    """Time the module with IREE's own tool, and judge it by the row's limits, if it has any."""
    timings, judged, plans = [], [], stats.plans(None, None)
    with cache.scratch() as scratch, machine_lock.exclusive():
        for each in [module.program.timed_set, *_further_sets(module, row, scratch, journal)]:
            timing, verdict = _timing(module, each, row.max_latency, plans, journal)
            timings.append(with_transient(timing, module, each, scratch, journal))
            judged += [verdict] if verdict else []
            if row.max_memory:
                timings[-1] = _with_whole_peak(timings[-1], module, each, journal)
                judged.append(limits.judge_memory(row.max_memory, timings[-1]))
    return Fit(tuple(timings), tuple(judged))


def at_largest(
    module: Module, row: Row, cache: Cache, journal: Journal, plans: Sequence[Plan]
) -> tuple[Timing, ...]:
    """For a row with no limits, whose timed set has a timing already."""
    if module.program.sizes < 2:
        return ()
    with cache.scratch() as scratch, machine_lock.exclusive():
        return tuple(
            with_transient(_timing(module, x, None, plans, journal)[0], module, x, scratch, journal)
            for x in _further_sets(module, row, scratch, journal)
        )


def with_transient(
    timing: Timing, module: Module, each: InputSet, scratch: Path, journal: Journal
) -> Timing:
    """For a program that runs at several sizes. The compiler counts any other's."""
    if module.program.sizes < 2:
        return timing
    found = memory.transient_bytes(module, module.call(each), scratch, journal)
    return dataclasses.replace(timing, transient_bytes=found)


def _further_sets(module: Module, row: Row, scratch: Path, journal: Journal) -> list[InputSet]:
    """A failure on inputs that no framework has tried may be the inputs' fault."""
    has_limits, program, kept = bool(row.max_latency or row.max_memory), module.program, []
    for each in largest.further_sets(module, has_limits, scratch):
        try:
            if each not in program.sets:
                runner.time(module.binary, module.call(each), 1, journal)
            kept.append(each)
        except StageError as error:
            sizes = largest.describe(each, program)
            problem = f"it cannot be timed at its largest, {sizes}: {first_line(error)}"
            if has_limits:
                advice = ["list those sizes in the inputs cell to check them, or narrow the ranges"]
                raise StageError(problem, "setup", advice=advice, log=error.log) from error
            log.warning(f"{journal.label}: {problem}")
    return kept


def _timing(
    module: Module, each: InputSet, limit: Latency | None, plans: Sequence[Plan], journal: Journal
) -> tuple[Timing, Limit | None]:
    """Rounds of fresh processes, until they tell whether it is within the limit."""
    engine, inputs = engines.native(module, journal, each), largest.describe(each, module.program)
    start = time.monotonic()
    threads = flags.threads(module.device, module.run_flags) if module.device.kind == "cpu" else 1
    taken_so_far = crowding.watch(threads)
    for _ in range(_MOST_ROUNDS):
        journal.progress = Progress(f"{journal.label}: timing {inputs}".strip())
        engines.interleave([engine], plans, lambda _: "", journal)
        timing = dataclasses.replace(engines.timing_of(engine, module, 0, False), inputs=inputs)
        if not limit:
            return timing, None
        taken = 0 if module.binary.runner.remote else taken_so_far()
        verdict = limits.judge_latency(limit, timing, taken)
        if verdict.verdict != "undecided":
            break
        calls = max(limits.calls_needed(limit), len(timing.samples[-1]))
        needs = stats.PROCESSES * _process_seconds(timing, calls)
        has_time = needs < _DEADLINE_SHARE * journal.time_left
        if limits.has_calls_for(limit, timing):
            if not has_time or time.monotonic() - start > _PATIENCE_S:
                break
        elif not has_time:
            problem = f"max_latency={limit} needs {stats.PROCESSES * calls} calls, or {needs:.0f} s"
            advice = ["allow a longer deadline with --stage_timeout, or ask for a lower percentile"]
            raise StageError(
                f"{problem}, which the deadline does not leave", "setup", advice=advice
            )
        plans = [dataclasses.replace(plans[0], iterations=calls, budget=None)] * stats.PROCESSES
    return timing, verdict


def _process_seconds(timing: Timing, calls: int) -> float:
    start_up = (timing.load_seconds or 0) + (timing.first_call or 0) + stats.LEAST_WARMUP_S
    return start_up + calls * max(timing.median or 0, _LEAST_CALL_S)


def _with_whole_peak(timing: Timing, module: Module, each: InputSet, journal: Journal) -> Timing:
    """In generation, the prompt's call counts too."""
    sets = [each, module.program.sets[0]] if module.program.carried else [each]
    peaks = [memory.peak_bytes(module, module.call(x), journal) for x in sets]
    known = [peak for peak in [*peaks, timing.peak_bytes] if peak]
    return dataclasses.replace(timing, peak_bytes=max(known) if all(peaks) else None)
