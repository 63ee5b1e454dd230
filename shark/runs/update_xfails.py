"""--update_xfails: the marks and reasons that would fit a run's results."""

import dataclasses
from collections.abc import Sequence

from shark.schema.case import Case
from shark.schema.mark import Mark
from shark.schema.names import SHAPES
from shark.schema.result import CaseResult
from shark.schema.row import Row
from shark.toolchain.diagnostics import gist
from shark.verify.marks import observed


def refit(marks: Sequence[Mark], results: Sequence[CaseResult]) -> tuple[Mark, ...]:
    """One cell's marks, changed only as far as the results of its cases prove them wrong."""
    by_shape = {
        shape: [Mark(m.stage, None, m.software) for m in marks if m.shape in (None, shape)]
        for shape in SHAPES
    }
    static_before = by_shape["static"]
    for result in results:
        current, word = by_shape[result.shape], observed(result)
        applying = [mark for mark in current if result.software or not mark.software]
        if result.outcome == "xfailed" or not result.tried or (result.stage and not word):
            continue
        kept = [mark for mark in current if mark not in applying or not _judged(mark, result)]
        if word:
            kept.append(Mark(word, None, result.software and result.stage in ("run", "compare")))
        by_shape[result.shape] = kept
    if by_shape["static"] != static_before and any(map(_has_no_program, results)):
        by_shape["dynamic"] = by_shape["static"]  # or a mark would linger for a case that is not
    static, dynamic = (list(dict.fromkeys(by_shape[shape])) for shape in SHAPES)
    fitted = (
        *(
            mark if mark in dynamic else dataclasses.replace(mark, shape="static")
            for mark in static
        ),
        *(dataclasses.replace(mark, shape="dynamic") for mark in dynamic if mark not in static),
    )
    return tuple(marks) if _meaning(fitted) == _meaning(marks) else fitted


def _has_no_program(result: CaseResult) -> bool:
    return result.outcome == "skipped" and result.reached == "fetch"


def _judged(mark: Mark, result: CaseResult) -> bool:
    """A run without a device, as under --compile_only, could not reach the later stages."""
    return bool(result.device_name) or mark.stage in ("import", "compile")


def _meaning(marks: Sequence[Mark]) -> set[tuple[str, str | None, bool]]:
    return {(s, m.stage, m.software) for m in marks for s in SHAPES if m.shape in (None, s)}


def changed_cells(row: Row, results: Sequence[tuple[Case, CaseResult]]) -> dict[str, str]:
    """The xfail cells of a row that its results call for, where they differ from the list's."""
    cells = {}
    reasons = [part for part in row.xfail_reason.split(" | ") if part]
    for device in dict.fromkeys(row.xfail_device(case.kind) for case, _ in results):
        own = [result for case, result in results if row.xfail_device(case.kind) == device]
        before = row.xfails.get(device, ())
        if (after := refit(before, own)) == before:
            continue
        cells[f"xfail_{device}"] = " ".join(map(str, after)) or "False"
        for result in own:
            # Reasons that the suite wrote begin like this. The user's own text stays.
            prefix = f"{device} {result.shape}: "
            if observed(result) or not any(m.shape in (None, result.shape) for m in after):
                reasons = [part for part in reasons if not part.startswith(prefix)]
            if observed(result):
                reasons.append(prefix + gist(result.message))
    if cells and " | ".join(reasons) != row.xfail_reason:
        cells["xfail_reason"] = " | ".join(reasons)
    return cells
