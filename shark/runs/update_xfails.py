"""--update_xfails: rewriting the marks, their reasons and their records to fit a run's results."""

import dataclasses
import textwrap
from collections.abc import Sequence
from pathlib import Path

from shark.catalog.read import KnownFailures, path_beside, read_marks, read_rows, write_marks
from shark.catalog.sheet import edit_cells
from shark.schema.case import Build, Case, cases_of
from shark.schema.failure import Failure, KnownFailure, Mark
from shark.schema.names import DEVICES, SHAPES
from shark.schema.result import CaseResult
from shark.schema.row import Row
from shark.toolchain.diagnostics import gist
from shark.toolchain.named_devices import read_devices
from shark.verify.failures import is_known
from shark.verify.marks import (
    applying_marks,
    expecting_marks,
    judge,
    observed,
    recorded_failures,
)

Results = Sequence[tuple[Case, CaseResult]]


def refit(marks: Sequence[Mark], results: Sequence[CaseResult]) -> tuple[Mark, ...]:
    """One cell's marks, changed only as far as the results of its cases prove them wrong."""
    by_shape = {shape: _for_shape(marks, shape) for shape in SHAPES}
    static_before = by_shape["static"]
    for result in results:
        by_shape[result.shape] = _refit_shape(by_shape[result.shape], result)
    if by_shape["static"] != static_before and any(each.no_such_case for each in results):
        by_shape["dynamic"] = by_shape["static"]  # or a mark would linger for a case that is not
    static, dynamic = (list(dict.fromkeys(by_shape[shape])) for shape in SHAPES)
    fitted = (
        *(
            mark if mark in dynamic else dataclasses.replace(mark, shape="static")
            for mark in static
        ),
        *(dataclasses.replace(mark, shape="dynamic") for mark in dynamic if mark not in static),
    )
    same = all({*_for_shape(fitted, x)} == {*_for_shape(marks, x)} for x in SHAPES)
    return tuple(marks) if same else fitted


def _for_shape(marks: Sequence[Mark], shape: str) -> list[Mark]:
    return [dataclasses.replace(x, shape=None) for x in marks if x.shape in (None, shape)]


def _refit_shape(marks: list[Mark], result: CaseResult) -> list[Mark]:
    word, ring = observed(result), result.ring or "typical"
    if not result.tried or (result.stage and not word):
        return marks
    applying = [x for x in marks if result.is_software_for(x.stage) or not x.software]
    same_stage = [mark for mark in applying if word and mark.stage == word]
    still_marked = [mark for mark in same_stage if mark.ring == ring]
    too_wide = same_stage and not still_marked  # `compare`, where typical inputs pass
    if result.outcome == "xfailed" and not too_wide:
        return marks
    kept = [mark for mark in marks if mark not in applying or not _judged(mark, result)]
    if word and not still_marked:
        software = result.is_software_for(word) and result.stage != "import"
        return [*kept, Mark(word, None, software, ring)]
    return kept + still_marked  # the same stage, and another failure: only its record changes


def _judged(mark: Mark, result: CaseResult) -> bool:
    """Whether the run could show the mark to be wrong.

    One without a device, as under --compile_only, could not reach the later stages.
    """
    if mark.ring == "extreme" and result.stage:
        return result.ring == "extreme"
    if not (result.stage or result.ran(mark.ring)):
        return False
    only_compiled = not result.device_name or (result.reached == "compile" and not result.stage)
    return not only_compiled or mark.stage in ("import", "compile")


def refit_row(row: Row, results: Results) -> Row:
    """The row with the marks, reasons and records that its results call for."""
    by_cell: dict[str, list[tuple[Case, CaseResult]]] = {}
    # A named device comes after those that it starts from, since it may inherit their new marks.
    for case, result in sorted(
        results, key=lambda x: (bool(x[0].build.name), len(x[0].build.bases))
    ):
        by_cell.setdefault(case.build.name or row.xfail_device(case.kind), []).append(
            (case, result)
        )
    for device, pairs in by_cell.items():
        own = [_judged_again(dataclasses.replace(case, row=row), result) for case, result in pairs]
        before = dataclasses.replace(pairs[0][0], row=row).marks
        after = refit(before, own)
        if after != before:
            row = dataclasses.replace(row, xfails={**row.xfails, device: after})
        if after != before or any(x.outcome == "failed" and observed(x) for x in own):
            row = dataclasses.replace(row, xfail_reason=_reason(row, device, after, own))
        for case, result in pairs:
            row = _with_record(dataclasses.replace(case, row=row), result)
    return row


def _judged_again(case: Case, result: CaseResult) -> CaseResult:
    if not case.build.name or result.outcome not in ("failed", "xfailed"):
        return result
    outcome = judge(case, dataclasses.replace(result, outcome="failed")).outcome
    return dataclasses.replace(result, outcome=outcome)


def _reason(row: Row, device: str, marks: Sequence[Mark], results: Sequence[CaseResult]) -> str:
    reasons = [part for part in row.xfail_reason.split(" | ") if part]
    for result in results:
        # Reasons that the suite wrote begin like this. The user's own text stays.
        prefix = f"{device} {result.shape}: "
        if observed(result) or not _for_shape(marks, result.shape):
            reasons = [part for part in reasons if not part.startswith(prefix)]
        if observed(result):
            reasons.append(prefix + textwrap.shorten(gist(result.message), 160, placeholder="…"))
    return " | ".join(reasons)


def _with_record(case: Case, result: CaseResult) -> Row:
    """The case's row, which has its new marks already, with what they stand for."""
    if not (result.failure and (marks := expecting_marks(case, result))):
        return case.row
    # A record that fits stays as it is, or a mismatch could worsen by small steps.
    recorded = recorded_failures(case, result)
    fitting = next((each for each in recorded if is_known(each, result.failure)), None)
    place = (case.shape, case.build.column)
    if fitting and place not in case.row.known_failures:  # it is inherited
        return case.row
    failure = fitting or _with_unrun_sets(result.failure, recorded, result)
    software = result.is_software_for(observed(result))
    new = {mark.word: KnownFailure(mark.word, software, failure) for mark in marks}
    others = [x for x in case.known_failures if x.software != software or x.mark not in new]
    records = {**case.row.known_failures, place: (*others, *new.values())}
    return dataclasses.replace(case.row, known_failures=records)


def _with_unrun_sets(failure: Failure, recorded: Sequence[Failure], result: CaseResult) -> Failure:
    """A run without --extreme keeps what is known of the extreme sets."""
    if failure.ring != "edge" or result.ran("extreme"):
        return failure
    extreme = {name for each in recorded for name in each.sets if name.startswith("extreme:")}
    return dataclasses.replace(failure, sets=(*failure.sets, *sorted(extreme)))


def _changed_cells(old: Row, new: Row) -> dict[str, str]:
    cells = {
        f"xfail_{device}": " ".join(map(str, marks)) or "False"
        for device, marks in new.xfails.items()
        if marks != old.xfails.get(device)
    }
    if new.xfail_reason != old.xfail_reason:
        cells["xfail_reason"] = new.xfail_reason
    return cells


def _records(rows: Sequence[Row], builds: Sequence[Build]) -> KnownFailures:
    """Those whose marks still stand."""
    records = {
        case.key: tuple(
            each
            for each in case.row.known_failures.get((case.shape, case.build.column), ())
            if each.mark in (mark.word for mark in applying_marks(case, each.software))
        )
        for case in cases_of(rows, builds)
    }
    return {key: known for key, known in records.items() if known}


def update_list(models: Path, results: Results) -> list[str]:
    """Rewrite the list's marks, and the file of what they stand for. Returns what was changed."""
    by_line: dict[int, list[tuple[Case, CaseResult]]] = {}
    for case, result in results:
        by_line.setdefault(case.row.line, []).append((case, result))
    listed, before = read_rows(models), read_marks(models)
    rows = [refit_row(row, by_line.get(row.line, ())) for row in listed]
    changes = {old.line: _changed_cells(old, new) for old, new in zip(listed, rows, strict=True)}
    builds = [*(Build(device=kind) for kind in DEVICES), *read_devices(models).values()]
    records = _records(rows, builds)
    if any(changes.values()):
        # A record counts only once its mark is there. So it goes first, in case of a kill.
        added = {
            key: (*before.get(key, ()), *(x for x in known if x not in before.get(key, ())))
            for key, known in records.items()
        }
        if before | added != before:
            write_marks(models, before | added)
        edit_cells(models, changes)
    if records != read_marks(models):
        write_marks(models, records)
    notes = [
        f"{models.name}:{line}: {column} is now {text}"
        for line, cells in changes.items()
        for column, text in cells.items()
        if column != "xfail_reason"
    ]
    if records != before:
        notes.append(f"{path_beside(models).name} records what the marks stand for: commit it too")
    return notes
