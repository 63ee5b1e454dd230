"""The benchmark stage, for a module that has passed its comparison."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from shark import frontends
from shark.bench import engines, profile, quiet, stats
from shark.bench.engines import Engine
from shark.errors import MissingFramework, StageError
from shark.frontends import Request
from shark.pipeline.trial import Trial
from shark.schema.result import Profile
from shark.schema.tensors import Array
from shark.system import packages
from shark.toolchain.runner import Invocation


def measure(trial: Trial, call: Invocation) -> None:
    with trial.journal.stage("benchmark"), trial.modules.cache.scratch() as scratch:
        if trial.settings.benchmark:
            _time(trial, call, scratch)
        if (numbers := trial.settings.dispatch_benchmarks) is not None:
            _time_dispatches(trial, call, numbers, scratch)
    trial.note(reached="benchmark")


def profile_of(trial: Trial, call: Invocation, scratch: Path) -> Profile:
    journal, flags = trial.journal, trial.options
    estimate = journal.seconds["run"] / len(call.program.sets)
    return profile.profile(call, flags, estimate, scratch, journal)


def _time(trial: Trial, call: Invocation, scratch: Path) -> None:
    settings, journal = trial.settings, trial.journal

    def fault(outputs: Sequence[Array]) -> str:
        try:
            wrong = [each for each in trial.compare(outputs) if not each.passed]
        except StageError as error:
            return str(error)
        return "".join(f'"{x.name}" is off by up to {x.max_error}' for x in wrong[:1])

    with quiet.working():
        chosen = _baselines(trial, call, scratch)
    chosen[1:1] = [engines.python(call, scratch, journal), engines.native(call, journal)]
    plans = stats.plans(settings.num_warmup_iterations, settings.num_iterations)
    with quiet.timing():
        journal.say(f"timing {', '.join(engine.name for engine in chosen if engine.sample)}")
        engines.interleave(chosen, plans, fault)
    wanted = sum(plan.iterations for plan in plans)
    trial.note(
        timings=tuple(engines.timing_of(x, call, wanted, settings.enable_tf32) for x in chosen)
    )


def _baselines(trial: Trial, call: Invocation, scratch: Path) -> list[Engine]:
    """The row's own framework, then ONNX Runtime if it is asked for."""
    row, journal, recipe = trial.case.row, trial.journal, trial.entry.manifest.recipe
    framework = frontends.FRAMEWORKS[row.framework]

    def source() -> Request:
        if not row.source:  # a tank's own word for the source is never run: it may name code
            raise MissingFramework("the row has no source")
        frontends.require(row)
        return frontends.locate(row, scratch, journal, recipe.revision)

    def own() -> Request:
        if not framework.converts:
            return source()
        return frontends.call(
            "shark.bench.timed:saved", Request, scratch, journal, source(), scratch
        )

    def as_onnx() -> Request:
        if not all(map(packages.version, framework.to_onnx)):
            raise MissingFramework(f"needs ONNX Runtime: {packages.install_command('onnx')}")
        arguments = (source(), trial.case.shape, scratch)
        return frontends.call("shark.bench.timed:as_onnx", Request, scratch, journal, *arguments)

    def engine(name: str, request: Callable[[], Request]) -> Engine:
        try:
            tf32 = trial.settings.enable_tf32
            return engines.baseline(name, request(), tf32, call, scratch, journal)
        except (MissingFramework, StageError) as error:
            if isinstance(error, StageError) and error.cause in ("timeout", "machine", "harness"):
                raise
            return Engine(name, None, note=f"missing: {str(error).splitlines()[0]}")

    found = [engine(row.framework, own)]
    if trial.settings.onnx_bench and framework.to_onnx:
        found.append(engine(engines.ONNX_RUNTIME, as_onnx))
    return found


def _time_dispatches(trial: Trial, call: Invocation, numbers: Sequence[int], scratch: Path) -> None:
    folder = trial.settings.dispatch_benchmarks_dir / trial.case.folder
    for earlier in folder.glob("dispatch_[0-9]*"):
        shutil.rmtree(earlier)
    found = profile_of(trial, call, scratch)
    if numbers:
        flags = trial.options
        found = profile.save_chosen(found, numbers, call, flags, folder, scratch, trial.journal)
    trial.note(profile=found)
