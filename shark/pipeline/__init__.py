"""One case, through every stage, to its result. Each stage has a file of its name."""

from pathlib import Path
from typing import TextIO

from shark.errors import as_shark_error
from shark.pipeline.compare import compare
from shark.pipeline.compile import compile_module, plan_module
from shark.pipeline.context import Context, case_context
from shark.pipeline.device import find_device
from shark.pipeline.import_ import proven_program
from shark.pipeline.obtain import obtain
from shark.pipeline.outcome import Attempt, result_of, with_log
from shark.pipeline.run import run
from shark.schema.case import Case
from shark.schema.entry import Entry
from shark.schema.result import CaseResult
from shark.settings import Settings
from shark.system import quiet
from shark.toolchain.module import Module
from shark.verify import marks


def run_case(
    case: Case,
    settings: Settings,
    out: TextIO | None = None,
    entry: Entry | None = None,
    results: Path | None = None,
) -> CaseResult:
    """Never raises for a failing case. An `entry` that is given is not fetched or imported.

    A failed tool's log is kept in the folder `results`, or else in the cache.
    """
    device = program = module = outputs = accuracy = timings = profile = gap = error = None
    with case_context(case, settings, out) as context:
        try:
            with quiet.working():
                device = find_device(case, context)
                entry = entry or obtain(case.row, [case.shape], context)  # fetch, or import
                program = proven_program(entry, case.shape, case.row, context)
                module = plan_module(entry, program, device, case, context)
                module = compile_module(module, case.row, context)
                outputs = run(module, context)
                accuracy = compare(outputs, module, case.row, context)
            if settings.timed:
                from shark.pipeline import benchmark  # a tenth of a warm run, to import

                timings = benchmark.time_engines(module, case, context)
                profile = benchmark.time_dispatches(module, case, context)
                gap = benchmark.time_layers(module, case, context)
        except Exception as raised:
            error = as_shark_error(raised)
        attempt = Attempt(
            case, device, entry, program, module, outputs, accuracy, timings, profile, error, gap
        )
        result = marks.judge(case, result_of(attempt, context))
        result = with_log(result, attempt, results or settings.cache_dir)
        if not (settings.save_repro or settings.save_fails or settings.ci):
            return result
        from shark.pipeline.reproducer import with_reproducer  # slow to import too

        return with_reproducer(result, attempt, context)


def compiled_module(case: Case, context: Context) -> Module:
    """The stages up to compile, for a command that goes on in its own way. Failures are raised."""
    with quiet.working():
        device = find_device(case, context)
        entry = obtain(case.row, [case.shape], context)
        program = proven_program(entry, case.shape, case.row, context)
        plan = plan_module(entry, program, device, case, context)
        return compile_module(plan, case.row, context)


def checked_module(case: Case, context: Context) -> Module:
    """Likewise, up to compare: the module has given the goldens."""
    module = compiled_module(case, context)
    with quiet.working():
        compare(run(module, context), module, case.row, context)
    return module
