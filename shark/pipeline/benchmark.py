"""The benchmark stage, for a module that has passed its comparison."""

import dataclasses
import functools
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from shark.bench import engines, profile, stats
from shark.bench.engines import Engine
from shark.errors import MissingFramework, StageError
from shark.frontends import requirements
from shark.frontends.locate import locate
from shark.frontends.protocol import Request, call_worker
from shark.pipeline.compare import compare_set
from shark.pipeline.context import Context
from shark.schema.case import Case
from shark.schema.frameworks import FRAMEWORKS
from shark.schema.result import Profile, Timing
from shark.schema.row import Row
from shark.schema.tensors import Array
from shark.system import packages, quiet
from shark.text import first_line
from shark.toolchain.module import Module


def time_engines(module: Module, case: Case, context: Context) -> tuple[Timing, ...] | None:
    """With --benchmark: the module's speed, beside its framework's."""
    settings, journal = context.settings, context.journal
    if not settings.benchmark:
        return None

    with journal.stage("benchmark"), context.cache.scratch() as scratch:
        with quiet.working():
            framework, *others = _baselines(module, case, scratch, context)
        ours = [engines.python(module, scratch, journal), engines.native(module, journal)]
        chosen = [framework, *ours, *others]
        plans = stats.plans(settings.num_warmup_iterations, settings.num_iterations)
        with quiet.timing():
            journal.say(f"timing {', '.join(engine.name for engine in chosen if engine.sample)}")
            engines.interleave(chosen, plans, functools.partial(_fault, module, case.row))
        wanted = sum(plan.iterations for plan in plans)
        return tuple(engines.timing_of(x, module, wanted, settings.enable_tf32) for x in chosen)


def _fault(module: Module, row: Row, outputs: Sequence[Array]) -> str:
    """What is wrong with the outputs of a timed call, or with each step's logits in generation."""
    sets = [outputs]
    if module.program.carried:
        sets, row = (
            [[logits] for logits in outputs],
            dataclasses.replace(row, first_output_only=True),
        )
    try:
        found = [x for n, each in enumerate(sets) for x in compare_set(each, n, module, row)]
    except StageError as error:
        return str(error)
    if not (wrong := next((each for each in found if not each.passed), None)):
        return ""
    step = f" at {wrong.label}" if module.program.carried else ""
    token = ", and chooses another token" if wrong.same_token is False else ""
    return f'"{wrong.name}" is off by up to {wrong.max_error}{step}{token}'


def time_dispatches(module: Module, case: Case, context: Context) -> Profile | None:
    """With --dispatch_benchmarks: where in the module the time goes."""
    numbers, journal = context.settings.dispatch_benchmarks, context.journal
    if numbers is None:
        return None
    with journal.stage("benchmark"), context.cache.scratch() as scratch:
        folder = context.settings.dispatch_benchmarks_dir / case.folder
        for earlier in folder.glob("dispatch_[0-9]*"):
            shutil.rmtree(earlier)
        whole = profile_of(module, scratch, context)
        if not numbers:
            return whole
        return profile.save_chosen(whole, numbers, module, folder, scratch, journal)


def profile_of(module: Module, scratch: Path, context: Context) -> Profile:
    """For a module that has been run in this context."""
    estimate = context.journal.seconds["run"] / len(module.program.sets)
    return profile.profile(module, estimate, scratch, context.journal)


def _baselines(module: Module, case: Case, scratch: Path, context: Context) -> list[Engine]:
    """The row's own framework, then ONNX Runtime if it is asked for."""
    row, journal, settings = case.row, context.journal, context.settings
    framework = FRAMEWORKS[row.framework]

    def source() -> Request:
        if not framework.runs:
            raise MissingFramework("there is no framework to compare with")
        if not row.source:  # a tank's own word for the source is never run: it may name code
            raise MissingFramework("the row has no source")
        requirements.require(row)
        return locate(row, scratch, journal, module.entry.manifest.recipe.revision)

    def own() -> Request:
        if not framework.converts:
            return source()
        return call_worker("shark.bench.timed:saved", Request, scratch, journal, source(), scratch)

    def as_onnx() -> Request:
        if module.program.carried:
            raise MissingFramework("#generate has no route to ONNX")
        if not all(map(packages.version, framework.to_onnx)):
            raise MissingFramework(f"needs ONNX Runtime: {packages.install_command('onnx')}")
        arguments = (source(), case.shape, scratch)
        return call_worker("shark.bench.timed:as_onnx", Request, scratch, journal, *arguments)

    def engine(name: str, request: Callable[[], Request]) -> Engine:
        try:
            return engines.baseline(name, request(), settings.enable_tf32, module, scratch, journal)
        except (MissingFramework, StageError) as error:
            if error.cause in ("timeout", "machine", "harness"):
                raise
            return Engine(name, None, note=f"missing: {first_line(error)}")

    found = [engine(row.framework, own)]
    if settings.onnx_bench and framework.to_onnx:
        found.append(engine(engines.ONNX_RUNTIME, as_onnx))
    return found
