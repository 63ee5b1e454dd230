"""One case, through every stage, to its result."""

import traceback
from typing import TextIO

from shark.bench import quiet
from shark.errors import Cause, MissingFramework, SharkError, Skip, StageError, UsageError
from shark.pipeline.trial import Trial
from shark.schema.case import Case
from shark.schema.entry import Entry
from shark.schema.result import CaseResult
from shark.settings import Settings
from shark.system.journal import disk_is_full
from shark.verify import marks


def run_case(
    case: Case, settings: Settings, out: TextIO | None = None, entry: Entry | None = None
) -> CaseResult:
    """Never raises for a failing case. `entry` stands in for the fetch and import stages."""
    with (trial := Trial(case, settings, out)).held:
        _attempt(trial, entry)
        result = marks.judge(case, trial.finish())
        if settings.save_repro or settings.save_fails or settings.ci:
            from shark.pipeline.reproducer import with_reproducer

            return with_reproducer(trial, result)
    return result


def _attempt(trial: Trial, entry: Entry | None) -> None:
    case, settings = trial.case, trial.settings
    try:
        with quiet.working():
            call = trial.check(entry)
        if settings.benchmark or settings.dispatch_benchmarks is not None:
            from shark.pipeline.benchmark import measure

            measure(trial, call)
        trial.note(outcome="passed")
    except MissingFramework as error:
        own = marks.marks_of(case.row, case.kind)
        if settings.ci and not any(
            x.stage == "import" and x.applies(case.shape, True) for x in own
        ):
            trial.fail(str(error), "machine")
        else:
            trial.note(message=str(error))
    except Skip as error:
        trial.note(message=str(error))
    except Exception as error:
        trial.fail(*failure_of(error))


def failure_of(error: Exception) -> tuple[str, Cause]:
    if isinstance(error, StageError):
        return str(error), error.cause
    if isinstance(error, SharkError):
        return str(error), "setup" if isinstance(error, UsageError) else "error"
    if disk_is_full(error):
        return f"the disk is full: {error}", "machine"
    if isinstance(error, OSError | MemoryError):
        return f"{type(error).__name__}: {error}", "machine"
    return f"a bug in the suite: {error!r}\n{''.join(traceback.format_exception(error))}", "harness"
