"""Known failures: judging a case against its marks."""

import dataclasses
import sys
from collections.abc import Iterable

from shark.schema.case import Case
from shark.schema.mark import Mark
from shark.schema.result import CaseResult
from shark.schema.row import Row

_ORDER = ("fetch", "import", "compile", "run", "compare", "benchmark")


def marks_of(row: Row, kind: str) -> tuple[Mark, ...]:
    return row.xfails.get(row.xfail_device(kind), ())


def expects_import_failure(case: Case) -> bool:
    marks = marks_of(case.row, case.kind)
    return any(mark.stage == "import" and mark.applies(case.shape, software=True) for mark in marks)


def expects_no_entry(marks: Iterable[Mark]) -> bool:
    """A mark for the dynamic shape alone does not mean that the whole import fails."""
    return any(x.shape != "dynamic" and x.stage in ("import", None) for x in marks)


def observed(result: CaseResult) -> str | None:
    """The word that would mark this failure, if any can."""
    if result.stage in (None, "fetch", "benchmark"):
        return None
    if result.cause == "timeout":
        return "timeout"
    return result.stage if result.cause in ("error", "crash") else None


def _expects(mark: Mark, word: str | None) -> bool:
    return word is not None and (mark.stage == word or (mark.stage is None and word != "timeout"))


def _cleared(mark: Mark, result: CaseResult) -> bool:
    """Whether the case got past all that the mark could mean."""
    last = mark.stage if mark.stage in _ORDER else "compare"
    return result.reached is not None and _ORDER.index(result.reached) >= _ORDER.index(last)


def judge(case: Case, result: CaseResult) -> CaseResult:
    """Apply the row's marks to a result that is passed, failed or skipped."""
    row, column = case.row, f"xfail_{case.row.xfail_device(case.kind)}"
    marks = [mark for mark in marks_of(row, case.kind) if mark.applies(case.shape, result.software)]
    if sys.platform in row.xfail_systems:
        if not marks:
            column = "12 (operating systems)"
        marks.append(Mark())
    cell = f"column {column} on line {row.line}"
    words = " ".join(map(str, marks))
    if not marks:
        return result
    if result.outcome == "failed":
        if any(_expects(mark, observed(result)) for mark in marks):
            return dataclasses.replace(result, outcome="xfailed")
        why = f'expects "{words}"' if observed(result) else "cannot excuse this kind of failure"
        return dataclasses.replace(result, message=f"{result.message}\n{cell} {why}")
    if result.tried and all(_cleared(mark, result) for mark in marks):
        message = f'expected to fail, and did not: remove "{words}" from {cell}'
        return dataclasses.replace(result, outcome="xpassed", message=message)
    return result
