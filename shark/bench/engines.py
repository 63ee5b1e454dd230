"""The engines that run one case, timed in turn in fresh processes."""

import dataclasses
import functools
import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from shark.bench import stats
from shark.bench.stats import Plan
from shark.bench.timed import Job, Sampled, first_prompt
from shark.bench.workers import Workers
from shark.errors import MissingFramework, StageError
from shark.schema.entry import InputSet, Tensor
from shark.schema.result import NATIVE, Timing
from shark.system.journal import Journal
from shark.system.log import Waypoint
from shark.text import first_line
from shark.toolchain import flags, runner
from shark.toolchain.module import Call, Module

PYTHON, ONNX_RUNTIME = "shark_python", "onnxruntime"
_MOST_REPORTED = 100  # warm-up calls. Beyond that the tool warms up by the clock, and in silence


@dataclass
class Engine:
    name: str
    sample: Callable[[Plan], Sampled] | None
    baseline: bool = False  # its failure costs only its own timing
    wait: Callable[[], None] = lambda: None  # until it is ready to be sampled
    note: str = ""
    wrong: bool = False
    processes: list[Sampled] = field(default_factory=list)


def native(module: Module, journal: Journal, each: InputSet | None = None) -> Engine:
    """On the program's timed set, unless another is given."""
    call = module.call(each or module.program.timed_set)

    def time(call: Call, count: int, warmup_seconds: float = 0) -> runner.Timed:
        with runner.load(module.binary, journal) as loaded:
            return loaded.time(call, count, warmup_seconds)

    @functools.cache
    def trial() -> runner.Timed:  # the runner takes counts, and knows no budget
        return time(call, 2)

    def prefills(warmup: int, count: int) -> list[float]:
        """The times of as many calls of `prefill` as go with these counts of `decode`."""
        prefill, *decodes = first_prompt(module.program)
        warmup, count = (math.ceil(calls / len(decodes)) for calls in (warmup, count))
        return time(module.call(prefill), warmup + count).samples[warmup:]

    def sample(plan: Plan) -> Sampled:
        budgeted = plan.budget or plan.warmup_budget
        seconds = min(trial().samples) if budgeted else math.inf
        warmup, count = plan.counts(seconds)
        if plan.warmup_budget:
            warmup = max(warmup, math.ceil(stats.LEAST_WARMUP_S / seconds))
        if plan.warmup_budget and warmup > _MOST_REPORTED:
            warmup = plan.warmup
            timed, from_start = time(call, warmup + count, stats.LEAST_WARMUP_S), trial()
        elif budgeted and (warmup, count) == (1, 1) and not engine.processes:
            timed = from_start = trial()
        else:
            timed = from_start = time(call, warmup + count)
        return Sampled(
            samples=timed.samples[warmup:],
            peak_bytes=timed.peak_bytes,
            first_tokens=prefills(warmup, count) if module.program.carried else (),
            load_seconds=max(from_start.seconds - sum(from_start.samples), 0),
            first_call=from_start.samples[0],
        )

    engine = Engine(NATIVE, sample)
    return engine


def in_child(
    task: str, arguments: Sequence[object], module: Module, scratch: Path, workers: Workers
) -> Callable[[Plan], Sampled]:
    """For an engine that is timed from Python. `task` is a function of `timed.py`."""

    def sample(plan: Plan) -> Sampled:
        job = Job(plan, module.entry.path, module.program, scratch)
        sampled, peak = workers.call(task, Sampled, scratch, (job, *arguments))
        return dataclasses.replace(sampled, peak_bytes=peak)

    return sample


@contextmanager
def dispensable() -> Iterator[None]:
    """Another engine's own failure is none of IREE's, and comes out as MissingFramework."""
    try:
        yield
    except StageError as error:
        if error.cause == "timeout":  # which leaves the stage no time for IREE's engines
            advice = ["that is a baseline, not IREE: leave it out, or allow a longer deadline"]
            raise StageError(error.diagnostic, "setup", advice=advice, log=error.log) from error
        if error.cause in ("machine", "harness"):
            raise
        raise MissingFramework(first_line(error)) from error


def interleave(
    engines: Sequence[Engine],
    plans: Sequence[Plan],
    fault: Callable[[Sequence[Tensor]], str],
    journal: Journal,
) -> None:
    """Run every plan on every engine. `fault` says what is wrong with some outputs, if anything."""
    engines = [engine for engine in engines if engine.sample]
    for turn, plan in enumerate(plans if engines else ()):
        # Each round starts one engine later, so that none always follows the same other.
        order = (*engines[turn % len(engines) :], *engines[: turn % len(engines)])
        for number, engine in enumerate(order, turn * len(engines) + 1):
            if not engine.sample:
                continue
            journal.report(Waypoint(engine.name, number, len(plans) * len(engines)))
            earlier = [each.samples for each in engine.processes]
            try:
                with dispensable() if engine.baseline else nullcontext():
                    measured = engine.sample(stats.lengthened(plan, earlier))
            except StageError as error:
                raise error.within(engine.name) from error
            except MissingFramework as error:
                engine.sample, engine.processes = None, []
                engine.note = f"missing: {first_line(error)}"
                continue
            problem = "" if measured.outputs is None else fault(measured.outputs)
            if problem:
                if not engine.baseline:
                    raise StageError(f"{engine.name} did not give the goldens: {problem}")
                engine.wrong, engine.note = True, f"differs from the goldens: {problem}"
            engine.processes.append(measured)


def timing_of(engine: Engine, module: Module, wanted: int, tf32: bool) -> Timing:
    if not engine.processes:
        return Timing(engine.name, comparable=False, note=engine.note)
    device = engine.processes[0].device or module.device.kind
    count = sum(len(each.samples) for each in engine.processes)
    notes = [engine.note] if engine.note else []
    if device != module.device.kind:
        notes.append(f"ran on {device}, not {module.device.kind}")
    if engine.name == NATIVE and module.timed_call.overwrites:
        notes.append("each call copies the inputs that it overwrites")
    if count < wanted:
        notes.append("stopped early")
    return stats.summarise(
        engine.name,
        [each.samples for each in engine.processes],
        [each.first_tokens for each in engine.processes if each.first_tokens],
        device=device,
        threads=flags.threads(module.device, module.run_flags) if device == "cpu" else 0,
        peak_bytes=max((x.peak_bytes for x in engine.processes if x.peak_bytes), default=None),
        tf32=tf32 and engine.baseline and device == "cuda",
        comparable=device == module.device.kind and not engine.wrong,
        note="; ".join(notes),
        load_seconds=_median([each.load_seconds for each in engine.processes]),
        first_call=_median([each.first_call for each in engine.processes]),
    )


def _median(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.median(known) if known else None
