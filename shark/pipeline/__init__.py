"""One case, through every stage, to its result. Each stage has a file of its name."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from shark.errors import StageError, as_shark_error
from shark.pipeline.agree import find_predictions, measure_agreement, require_agreement
from shark.pipeline.compare import compare
from shark.pipeline.compile import compile_module, plan_module
from shark.pipeline.context import Context, case_context
from shark.pipeline.device import find_device
from shark.pipeline.import_ import validate_goldens
from shark.pipeline.obtain import obtain
from shark.pipeline.outcome import Attempt, result_of, with_log
from shark.pipeline.run import RunOutputs, run, run_in_resident
from shark.schema.case import Case
from shark.schema.entry import Entry
from shark.schema.result import CaseResult
from shark.settings import Settings
from shark.system import machine_lock
from shark.system.log import collecting_warnings
from shark.toolchain.module import Module
from shark.toolchain.resident import Declined
from shark.verify import marks


def run_case(
    case: Case,
    settings: Settings,
    *,
    entry: Entry | None = None,
    results: Path | None = None,
    marked: bool = True,
) -> CaseResult:
    """Never raises for a failing case. An `entry` that is given is not fetched or imported.

    A failed tool's log is kept in the folder `results`, or else in the cache. Unless `marked`, the
    row's known failures are not applied: they describe one build only.
    """
    with collecting_warnings() as warnings, case_context(case, settings) as context:
        attempt = attempt_case(case, entry, context)
        result = result_of(attempt, context)
        if marked:
            result = marks.judge(case, result)
        result = with_log(result, attempt, results or settings.cache_dir / "last_run")
        if settings.save_repro or settings.save_fails or settings.ci:
            from shark.pipeline.reproducer import with_reproducer  # slow to import

            result = with_reproducer(result, attempt, context)
    if warnings:
        result = dataclasses.replace(result, warnings=(*warnings, *result.warnings))
    return result


def attempt_case(case: Case, entry: Entry | None, context: Context) -> Attempt:
    """What each stage returned, as far as the first that failed."""
    learnt: dict[str, Any] = {}
    try:
        for more in _stages(case, entry, context):
            learnt |= more
    except Exception as raised:
        learnt["error"] = as_shark_error(raised)
    return Attempt(case=case, **learnt)


def _stages(case: Case, entry: Entry | None, context: Context) -> Iterator[dict[str, Any]]:
    """Yields what each stage returns, so that it is kept if a later one raises."""
    with machine_lock.shared():
        device = find_device(case, context)
        yield {"device": device}
        entry = entry or obtain(case.row, [case.shape], context)  # fetch, or import
        yield {"entry": entry}
        program = validate_goldens(entry, case.shape, case.row, context.settings.extreme)
        yield {"program": program}
        find_predictions(entry, program, case.row)  # a gate with nothing to count is refused early
        plan = plan_module(entry, program, device, case, context)
        yield {"module": plan}
        module = compile_module(plan, case.row, context)
        yield {"module": module}
        yield from _run_and_compare(module, case, context)
    if context.settings.timed or case.row.max_latency or case.row.max_memory:
        from shark.pipeline import benchmark  # a tenth of a warm run, to import

        yield from benchmark.stages(module, case, context)


def _run_and_compare(module: Module, case: Case, context: Context) -> Iterator[dict[str, Any]]:
    """In the resident runner if it will do. What fails there is judged by a run of its own."""
    first_failure = None
    # A known failure would be run twice, and may damage the process.
    if not case.marks and context.settings.repeat == 1:
        try:
            with context.memory.resident.taken(module) as is_ready:
                if is_ready:
                    outputs = run_in_resident(module, context)
                    yield from list(_judged(outputs, module, case, context))
                    return
        except Declined:
            pass
        except StageError as error:
            first_failure = error
    yield from _judged(run(module, context), module, case, context)
    if first_failure:
        raise _intermittent(first_failure)


def _judged(
    outputs: RunOutputs, module: Module, case: Case, context: Context
) -> Iterator[dict[str, Any]]:
    yield {"outputs": outputs}
    agreement = measure_agreement(outputs, module, case.row, context)
    yield {"agreement": agreement}
    yield {"accuracy": compare(outputs, module, case.row, context)}
    require_agreement(agreement, case.row)


def _intermittent(first: StageError) -> StageError:
    if first.cause in ("setup", "machine", "harness"):
        return first
    advice = [
        "it passed when it was run again, in a process of its own",
        "either its answer varies, which --repeat 100 may show, or an earlier case damaged the "
        "process that they shared",
    ]
    error = StageError(f"intermittent: {first}", "intermittent", advice=advice, log=first.log)
    error.stage = first.stage
    return error


def compiled_module(case: Case, context: Context) -> Module:
    """The stages up to compile, for a command that goes on in its own way. Failures are raised."""
    with machine_lock.shared():
        device = find_device(case, context)
        entry = obtain(case.row, [case.shape], context)
        program = validate_goldens(entry, case.shape, case.row, context.settings.extreme)
        plan = plan_module(entry, program, device, case, context)
        return compile_module(plan, case.row, context)


def checked_module(case: Case, context: Context) -> Module:
    """Likewise, up to compare: the module has given the goldens."""
    module = compiled_module(case, context)
    with machine_lock.shared():
        outputs = run(module, context)
        compare(outputs, module, case.row, context)
        if case.row.min_agreement is not None:
            require_agreement(measure_agreement(outputs, module, case.row, context), case.row)
    return module
