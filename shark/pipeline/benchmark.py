"""The benchmark stage, for a module that has passed: its speed beside other engines' too."""

import dataclasses
import functools
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from types import NoneType
from typing import Any

from shark.bench import board_baseline, engines, fit, gap, largest, profile, stats, workers
from shark.bench.engines import ONNX_RUNTIME, Engine
from shark.bench.stats import Plan
from shark.bench.timed import Job, Sampled
from shark.bench.workers import Workers
from shark.errors import MissingFramework, StageError, at_stage
from shark.frontends import preloads, requirements
from shark.frontends.protocol import Request, call_worker
from shark.frontends.requirements import locate
from shark.graph import CannotEdit, Editor
from shark.pipeline.compare import compare_set
from shark.pipeline.context import Context
from shark.schema import tensors
from shark.schema.case import Case
from shark.schema.entry import Tensor
from shark.schema.frameworks import FRAMEWORKS
from shark.schema.result import NATIVE, Gap, Kernel, Profile, Timing, Trace
from shark.schema.row import Row
from shark.settings import Settings
from shark.store import modules
from shark.system import machine_lock, packages
from shark.system.log import Progress, Waypoint, log
from shark.text import first_line
from shark.toolchain import compiler, flags, runner
from shark.toolchain.board import Board
from shark.toolchain.module import Module

_ROUNDS = 3  # of a layer gap: the sides take turns, so the machine's state falls on both
_ROUND_S, _MOST_CALLS = 0.5, 10


def stages(module: Module, case: Case, context: Context) -> Iterator[dict[str, Any]]:
    """Yields what the options and the row's limits ask for. A limit that is not met fails last."""
    row, settings, journal = case.row, context.settings, context.journal
    timings = time_engines(module, case, context)
    yield {"timings": timings}
    problem, plans = None, stats.plans(settings.num_warmup_iterations, settings.num_iterations)
    if (row.max_latency or row.max_memory) and not module.binary.runner.untimed:
        with journal.stage("benchmark"):
            measured = fit.measure(module, row, context.cache, journal)
        first, *others = measured.timings
        if not any(each.engine == NATIVE for each in timings or ()):
            yield {"timings": (*(timings or ()), first)}
        yield {"largest": tuple(others), "limits": measured.limits}
        problem = measured.problem
    elif any(each.engine == NATIVE for each in timings or ()):
        with journal.stage("benchmark"):
            found = fit.at_largest(module, row, context.cache, journal, plans)
        yield {"largest": found}
    yield {"profile": time_dispatches(module, case, context)}
    yield {"gap": time_layers(module, case, context)}
    if problem:
        with at_stage("benchmark"):
            raise problem


def time_engines(module: Module, case: Case, context: Context) -> tuple[Timing, ...] | None:
    """With --benchmark: the module's speed, beside its framework's."""
    settings, journal = context.settings, context.journal
    if not (settings.benchmark and _is_timed(module, case)):
        return None
    if not (names := _engine_names(case.row, settings)):
        log.warning(f"--engines names none that runs {case.row.framework} rows: they are not timed")
        return None

    with journal.stage("benchmark"), context.cache.scratch() as scratch, ExitStack() as loaded:
        with machine_lock.shared():
            chosen = [_engine(name, module, case, context, scratch, loaded) for name in names]
            with engines.dispensable():
                for engine in chosen:
                    engine.wait()
        plans = stats.plans(settings.num_warmup_iterations, settings.num_iterations)
        with machine_lock.exclusive():
            journal.progress = Progress(f"{journal.label}: timing")
            fault = functools.partial(_fault, module, case.row, scratch)
            engines.interleave(chosen, plans, fault, journal)
        wanted = sum(plan.iterations for plan in plans)
        timed_set, timings = module.program.timed_set, []
        for engine in chosen:
            timing = engines.timing_of(engine, module, wanted, settings.enable_tf32)
            timing = dataclasses.replace(timing, inputs=largest.describe(timed_set, module.program))
            if engine.name == NATIVE:
                with machine_lock.shared():
                    timing = fit.with_transient(timing, module, timed_set, scratch, journal)
            timings.append(timing)
        return tuple(timings)


def _engine(
    name: str, module: Module, case: Case, context: Context, scratch: Path, held: ExitStack
) -> Engine:
    """A baseline's model starts to load, and stays in memory until `held` closes."""
    journal, device = context.journal, module.device
    if name == NATIVE:
        return engines.native(module, journal)
    if name == engines.PYTHON and not module.binary.runner.plain:
        return Engine(name, None, note="missing: this device runs IREE's tools alone")
    if name == engines.PYTHON:
        ours = (module.path, device.uri, module.run_flags)
        started = Workers(None, journal)
        if device.kind == "cpu":
            started = workers.importing(["shark.toolchain.loaded"], device, journal)
        return Engine(name, engines.in_child("module", ours, module, scratch, started))
    try:
        if isinstance(board := module.runner, Board):
            return Engine(
                name, _on_board(name, board, module, case, context, scratch), baseline=True
            )
        request = _baseline_request(name, module, case, context)
    except MissingFramework as error:
        return Engine(name, None, note=f"missing: {first_line(error)}")
    threads = flags.threads(device, module.run_flags)
    if name == ONNX_RUNTIME and device.kind == "cpu":
        started = workers.importing(["onnxruntime"], device, journal)
        sample = engines.in_child("exported", (request.source, threads), module, scratch, started)
        return Engine(name, sample, baseline=True)
    started = _load_baseline(request, module, case, context, held)
    theirs = (request, threads, device.kind, context.settings.enable_tf32)
    sample = engines.in_child("baseline", theirs, module, scratch, started)
    return Engine(name, sample, baseline=True, wait=started.wait)


def _is_timed(module: Module, case: Case) -> bool:
    if why := module.binary.runner.untimed:
        log.warning(f"{case.device} is checked and not timed, since {why}")
    return not why


def _engine_names(row: Row, settings: Settings) -> list[str]:
    """The row's framework comes first. For an ONNX row, that is ONNX Runtime."""
    wanted = {*(settings.engines or ("framework", engines.PYTHON, NATIVE))}
    if settings.onnx_bench and FRAMEWORKS[row.framework].to_onnx:
        wanted.add(ONNX_RUNTIME)
    if "framework" in wanted or (ONNX_RUNTIME in wanted and row.framework == "onnx"):
        wanted.add(row.framework)
    others = [] if row.framework == "onnx" else [ONNX_RUNTIME]
    return [name for name in (row.framework, engines.PYTHON, NATIVE, *others) if name in wanted]


def _fault(module: Module, row: Row, scratch: Path, saved: Sequence[Tensor]) -> str:
    """What is wrong with the outputs of a timed call, or with each step's logits in generation."""
    outputs = [tensors.load(scratch, tensor) for tensor in saved]
    sets = [[logits] for logits in outputs] if module.program.carried else [outputs]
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
    if numbers is None or not _is_timed(module, case):
        return None
    with journal.stage("benchmark"), context.cache.scratch() as scratch:
        folder = profile.benchmarks_folder(context.settings.dispatch_benchmarks_dir / case.folder)
        folder.clear()
        whole = profile.profile_of(module, scratch, journal)
        if not numbers:
            return whole
        commands = profile.save_chosen(module, numbers, folder, scratch, journal)
    chosen = (each for each in whole.dispatches if each.name in commands)
    kept = tuple(dataclasses.replace(each, command=commands[each.name]) for each in chosen)
    return dataclasses.replace(whole, dispatches=kept)


def time_layers(module: Module, case: Case, context: Context) -> Gap | None:
    """With --layer_gap. The other engine's failure, or the editor's, costs only these figures."""
    if not (engine := context.settings.layer_gap):
        return None
    with context.journal.stage("benchmark"):
        try:
            return layer_gap(engine, module, case, context)
        except (MissingFramework, CannotEdit) as error:
            log.warning(f"{case.row.name}: no layers beside {engine}: {error}")
            return None


def layer_gap(engine: str, module: Module, case: Case, context: Context) -> Gap:
    """For a module that has been run in this context. Raises MissingFramework if there is none."""
    from shark.toolchain.operators import call_sites  # MLIR's bindings are slow to import

    row, journal, program = case.row, context.journal, module.program
    if case.kind != "cpu":
        raise MissingFramework("layers are compared on cpu only")
    if module.binary.runner.remote or module.binary.runner.untimed:
        raise MissingFramework("layers are compared on this machine's own CPU only")
    if program.carried or len(program.functions) > 1:
        raise MissingFramework("layers are compared only for a model with one function")
    if engine not in (ONNX_RUNTIME, row.framework):
        raise MissingFramework(f"torch cannot run a model of {row.framework}")
    calls = max(min(profile.calls_within(_ROUND_S, module, journal), _MOST_CALLS), 1)
    with context.cache.scratch() as scratch, ExitStack() as loaded:
        with machine_lock.shared():
            request = _baseline_request(engine, module, case, context)
            loaded_model = _load_baseline(request, module, case, context, loaded)
            scheduled, isolated = scratch / "stream.mlir", scratch / "isolated.mlir"
            options = [*module.compile_flags, "--compile-to=stream", "--mlir-print-debuginfo"]
            compiler.compile_file(module.tools, module.mlir, options, scheduled, journal)
            sites = call_sites(scheduled)
            with Editor() as editor:
                feeders = editor.edit(module.mlir, program.function, isolated, "isolate").feeders()
            loaded_model.wait()
        job = Job(Plan(1, calls, None, None), module.entry.path, program, scratch)
        arguments = (job, request, flags.threads(module.device, module.run_flags), row.framework)
        ours, theirs = [], []
        with machine_lock.exclusive():
            for turn in range(1, _ROUNDS + 1):
                journal.report(Waypoint("profiling both sides", turn, _ROUNDS))
                ours.append(_iree_trace(profile.events(module, calls, scratch, journal), sites))
                with engines.dispensable():
                    theirs += loaded_model.call("traces", list[Trace], scratch, arguments)[0]
    return gap.compare(engine, gap.median_of(ours), gap.median_of(theirs), feeders)


def _iree_trace(timed: runner.Timed | None, sites: Mapping[str, list[tuple[str, ...]]]) -> Trace:
    """A dispatch's time is shared evenly among the places that call it."""
    if not timed:
        raise StageError("this IREE cannot profile a run, which comparing layers needs", "setup")
    kernels = []
    for name, places in sites.items():
        each = sum(timed.dispatches.get(name, ())) / len(timed.samples) / len(places)
        kernels += [Kernel(name, each, layers) for layers in places]
    return Trace(statistics.fmean(timed.samples), tuple(kernels))


def _baseline_request(engine: str, module: Module, case: Case, context: Context) -> Request:
    with engines.dispensable():
        return _request_for(engine, module, case, context)


def _load_baseline(
    request: Request, module: Module, case: Case, context: Context, held: ExitStack
) -> Workers:
    """Start loading the model, which stays in memory until `held` closes."""
    libraries = [f"shark.frontends.{request.framework}.sources"]
    if request.framework == "torch" and any("transformers" in x for x in preloads.of(case.row)):
        libraries.append("transformers.modeling_utils")
    with engines.dispensable():
        imported = workers.importing(libraries, module.device, context.journal)
    preload = "preload_generation" if module.program.carried else "preload"
    return held.enter_context(workers.loading(imported, preload, request))


def _on_board(
    engine: str, board: Board, module: Module, case: Case, context: Context, scratch: Path
) -> Callable[[Plan], Sampled]:
    """The model is loaded here, and goes to the board as one file."""
    kind = "onnx" if engine == ONNX_RUNTIME else engine
    with engines.dispensable():
        board_baseline.require(kind, board, context.journal)
        request = _request_for(engine, module, case, context)
        if kind == "onnx":  # its weights may be in files of their own
            request = _converted(kind, "save_own", module, case, context, request)
    return board_baseline.sampler(
        kind, Path(request.source), module, board, scratch, context.journal
    )


def _request_for(engine: str, module: Module, case: Case, context: Context) -> Request:
    """`engine` is the row's framework or ONNX Runtime. Raises MissingFramework if it cannot run."""
    row, framework = case.row, FRAMEWORKS[case.row.framework]
    if not framework.runs:
        raise MissingFramework("there is no framework to compare with")
    if not row.source:  # a tank's own word for the source is never run: it may name code
        raise MissingFramework("the row has no source")
    requirements.require(row)
    if engine != ONNX_RUNTIME or row.framework == "onnx":
        if framework.converts:
            return _converted(row.framework, "save_own", module, case, context)
        return _source(module, case, context)
    if module.program.carried or not framework.to_onnx:
        what = "#generate" if module.program.carried else row.framework
        raise MissingFramework(f"{what} has no route to ONNX")
    if not all(map(packages.version, framework.to_onnx)):
        raise MissingFramework(f"needs ONNX Runtime: {packages.install_command('onnx')}")
    return _converted("onnx", "save_onnx", module, case, context)


def _source(module: Module, case: Case, context: Context) -> Request:
    with context.cache.scratch() as scratch:
        return locate(case.row, scratch, context.journal, module.entry.manifest.recipe.revision)


def _converted(
    into: str, task: str, module: Module, case: Case, context: Context, given: Request | None = None
) -> Request:
    """From the row's source, or else from what is `given`."""
    row, file = case.row, f"model.{into}"

    def convert(folder: Path) -> None:
        arguments = (given or _source(module, case, context), case.shape, folder / file)
        name, preload = f"{workers.TASKS}:{task}", preloads.of(row)
        with context.cache.scratch() as scratch:
            call_worker(name, NoneType, scratch, context.journal, *arguments, preload=preload)

    # The entry stands for the model and its inputs.
    converters = packages.versions(FRAMEWORKS[row.framework].to_onnx)
    key = [module.entry.digest, row.source, requirements.exporter(row), converters]
    name = f"{row.folder}_{case.shape}_{into}"
    if given:
        name += "_whole"
    item = modules.converted(context.cache, name, key, convert, context.held)
    return Request(row.name, into, str(item / file), "", str(row.home))
