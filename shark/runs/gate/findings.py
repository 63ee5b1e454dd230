"""What a case's two results amount to. Nothing here reads or writes."""

from collections.abc import Sequence

from shark.runs.changes import describe_outcome
from shark.runs.figures import compile_figures, exact_figures
from shark.schema.gate import Finding, GateCase
from shark.schema.result import CaseResult
from shark.text import first_line
from shark.verify.failures import same_failure

_NOT_IREE = ("setup", "machine", "harness")


def judge(base: CaseResult, new: CaseResult) -> GateCase:
    """All but its speed."""
    finding = _finding(base, new)
    message = first_line(base.message if finding == "fixed" else new.message)
    if finding == "mark no longer holds" and new.outcome == "failed":
        message = new.message
    if new.cause in _NOT_IREE:
        message += f" (cause: {new.cause})"
    figures = exact_figures(base, new)
    if base.compile and new.compile and not (base.compile.cached or new.compile.cached):
        figures += compile_figures(base, new)
    outcomes = describe_outcome(base), describe_outcome(new)
    return GateCase(new.id, finding, *outcomes, message, figures=tuple(figures))


def _finding(base: CaseResult, new: CaseResult) -> Finding:
    if new.outcome == "failed":
        if new.cause in ("machine", "harness") or new.stage in ("fetch", "import"):
            return "not checked"
        if base.outcome == "xfailed":
            return "mark no longer holds"
        if base.outcome != "failed" or _is_another_failure(base, new):
            return "new failure"
        return "not checked" if new.cause == "setup" else "fails on both sides"
    if new.outcome == "xpassed":
        return "fails on both sides" if base.outcome == "xpassed" else "mark no longer holds"
    if new.outcome == "xfailed":
        return "newly marked" if base.outcome == "xpassed" else "known failure"
    if not new.tried:
        return "new failure" if base.tried else "skipped"  # as when a runtime lacks a driver
    if base.outcome == "failed" and base.cause not in ("machine", "harness"):
        return "fixed"
    return "passes" if new.outcome == "passed" else "compiles"


def _is_another_failure(base: CaseResult, new: CaseResult) -> bool:
    """Other words for an error are not enough, since compilers reword theirs."""
    if (base.stage, base.cause) != (new.stage, new.cause):
        return True
    if base.failure and new.failure and new.failure.outputs:
        return not same_failure(base.failure, new.failure)
    return False


def problems(pairs: Sequence[tuple[CaseResult, CaseResult]]) -> list[str]:
    """What fails a gate without being a regression: the new side alone could not be checked."""
    return [
        f"{new.id} could not be checked on the new side"
        for base, new in pairs
        if _finding(base, new) == "not checked" and base.outcome != "failed"
    ]


def nothing_checked(results: Sequence[CaseResult]) -> list[str]:
    """A failure on both sides is not new, so a broken machine would otherwise pass every gate."""
    for result in results:
        if result.module or (result.stage == "compile" and result.cause not in _NOT_IREE):
            return []
    return ["no case put IREE to a test, so nothing was checked"]


def runs_alike(base: CaseResult, new: CaseResult) -> bool:
    """Whether one runtime would do the very same for both. The entry holds the weights."""
    return (base.module, base.entry, base.run_flags) == (new.module, new.entry, new.run_flags)
