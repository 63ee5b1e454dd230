"""Known failures: judging a case against its marks."""

import dataclasses
import sys
from collections.abc import Iterable

from shark.schema.case import Case
from shark.schema.failure import Failure, Mark
from shark.schema.result import CaseResult
from shark.schema.row import Row
from shark.system.log import log
from shark.verify.failures import describe_failure, is_known, new_sets

_ORDER = ("fetch", "import", "compile", "run", "compare", "benchmark")


def marks_of(row: Row, kind: str) -> tuple[Mark, ...]:
    return row.xfails.get(row.xfail_device(kind), ())


def expects_import_failure(case: Case) -> bool:
    return any(mark.stage == "import" for mark in applying_marks(case, software=True))


def is_skipped(case: Case) -> bool:
    return any(mark.stage == "skip" for mark in applying_marks(case, software=False))


def expects_no_entry(marks: Iterable[Mark]) -> bool:
    """A mark for the dynamic shape alone does not mean that the whole import fails."""
    return any(x.shape != "dynamic" and x.word in ("import", "True") for x in marks)


def observed(result: CaseResult) -> str | None:
    """The word that would mark this failure, if any can."""
    if result.stage in (None, "fetch", "benchmark"):
        return None
    if result.cause == "timeout":
        return "timeout"
    return result.stage if result.cause in ("error", "crash") else None


def _expects(mark: Mark, result: CaseResult) -> bool:
    """A mark that names no ring is for any. Its record tells which one it stands for."""
    word = observed(result)
    if mark.ring not in ("typical", result.ring):
        return False
    return word is not None and (mark.stage == word or (mark.stage is None and word != "timeout"))


def _cleared(mark: Mark, result: CaseResult) -> bool:
    """Whether the case got past all that the mark could mean."""
    last = mark.stage if mark.stage in _ORDER else "compare"
    return result.reached is not None and _ORDER.index(result.reached) >= _ORDER.index(last)


def applying_marks(case: Case, software: bool) -> list[Mark]:
    return [mark for mark in case.marks if mark.applies(case.shape, software)]


def covering_marks(case: Case, result: CaseResult) -> list[Mark]:
    marks = [mark for mark in case.marks if mark.stage != "skip" and result.ran(mark.ring)]
    return [x for x in marks if x.applies(case.shape, result.is_software_for(x.stage))]


def expecting_marks(case: Case, result: CaseResult) -> list[Mark]:
    """The marks in the row's cell that name the stage at which the case failed."""
    return [x for x in covering_marks(case, result) if _expects(x, result)]


def recorded_failures(case: Case, result: CaseResult) -> list[Failure]:
    """What those marks stand for. Empty for marks that were written by hand, and never recorded."""
    software = result.is_software_for(observed(result))
    seen_here = [known for known in case.known_failures if known.software == software]
    words = {mark.word for mark in expecting_marks(case, result)}
    return [known.failure for known in seen_here if known.mark in words]


def judge(case: Case, result: CaseResult) -> CaseResult:
    """Apply the row's marks to a result that is passed, failed or skipped."""
    row, column = case.row, f"xfail_{case.marked_by}"
    marks, by_system = covering_marks(case, result), sys.platform in row.xfail_systems
    if by_system:
        if not marks:
            column = "xfail_os"
        marks.append(Mark())
    if not marks:
        return result
    result = dataclasses.replace(result, xfail_reason=row.xfail_reason)
    cell, words = f"column {column} on line {row.line}", " ".join(map(str, marks))
    if result.outcome != "failed":
        if result.tried and all(_cleared(mark, result) for mark in marks):
            message = f'expected to fail, and did not: remove "{words}" from {cell}'
            if case.build.name not in ("", case.marked_by) and not by_system:
                message += f", or write False in xfail_{case.build.name} if only this device passes"
            return dataclasses.replace(result, outcome="xpassed", message=message)
        return result
    recorded = [] if by_system else recorded_failures(case, result)
    if not observed(result):
        why = "cannot excuse this kind of failure"
    elif not any(_expects(mark, result) for mark in marks):
        why = f'expects "{words}"'
        if result.ring == "typical" and all(mark.ring != "typical" for mark in marks):
            why += ", and now typical inputs fail"
    elif recorded and result.failure and not any(is_known(x, result.failure) for x in recorded):
        why = (
            "stands for another failure (--update_xfails accepts this one)"
            f"\n  known: {describe_failure(recorded[0])}"
            f"\n  now:   {describe_failure(result.failure)}"
        )
        if recorded[0].sets and (more := new_sets(recorded[0], result.failure)):
            why += f"\n  new:   {'; '.join(more)}"
    else:
        if not recorded and not by_system:
            log.warning("some marks name a stage only: --update_xfails ties each to its failure")
        return dataclasses.replace(result, outcome="xfailed")
    return dataclasses.replace(result, message=f"{result.message}\n{cell} {why}")
