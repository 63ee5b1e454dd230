"""Reducing a night's new failures: one case for each cause, within one budget."""

import contextlib
import dataclasses
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from shark.catalog.read import read_rows
from shark.diagnose.reduce import Reduction, reduce_failure
from shark.diagnose.reduce.subject import Subject
from shark.errors import UsageError, as_shark_error
from shark.pipeline.reproducer import read_case_file, remove_reproducer
from shark.schema.case import Build, Case
from shark.schema.night import Night
from shark.schema.result import CaseResult
from shark.schema.row import Row
from shark.settings import Settings
from shark.system.files import FormatError
from shark.system.log import log
from shark.text import first_line, redact, scaled
from shark.toolchain.builds import builds_of
from shark.verify.failures import by_cause, is_reducible

_LEAST_SECONDS = 30  # with less, a reduction would hardly get past the model's own compile


@dataclass(frozen=True)
class ReducedCause:
    cases: tuple[str, ...]  # the ids of all that have it. The first is the one that was taken
    reduction: Reduction | None
    why_not: str = ""

    def __str__(self) -> str:
        others = f" (and {len(self.cases) - 1} more with its failure)" if self.cases[1:] else ""
        if not (done := self.reduction):
            return f"{self.cases[0]}{others} was not reduced: {self.why_not}"
        size = f"{done.lines:,} lines and {scaled(done.size, 'B')}"
        return f"{self.cases[0]}{others} is reduced to {size}: {done.folder}"


def reduce_new_failures(
    night: Night,
    results: Sequence[CaseResult],
    settings: Settings,
    folder: Path,
    budget: float,
) -> list[ReducedCause]:
    """Write a reproducer for each cause, as `folder/<case>`. It never raises for a case.

    `settings` are those of the night's tests. Each cause has an equal share of the time left.
    """
    end, done = time.monotonic() + budget, []
    causes = new_causes(night, results)
    for number, alike in enumerate(causes):
        left, cases = end - time.monotonic(), tuple(result.id for result in alike)
        share = min(left, max(left / (len(causes) - number), _LEAST_SECONDS))
        cause = ReducedCause(cases, None, "the budget was spent")
        if share > 0:
            try:
                cause = ReducedCause(cases, _reduce(alike[0], settings, folder, share))
            except Exception as error:
                cause = ReducedCause(cases, None, redact(first_line(as_shark_error(error))))
        log.info(str(cause))
        done.append(cause)
    return done


def clear_reductions(folder: Path) -> None:
    """Remove an earlier night's, each of which is named after its case. Other files stay."""
    for each in folder.glob("*"):
        with contextlib.suppress(OSError, FormatError):
            result = read_case_file(each).result
            row = Row(result.model, result.framework)
            if each.name == Case(row, result.shape, Build(name=result.device)).folder:
                remove_reproducer(each)


def new_causes(night: Night, results: Sequence[CaseResult]) -> list[list[CaseResult]]:
    """The cases of each, from the smallest model up. The cause with the most cases is first."""
    new = None  # on a first night, every failure is
    if changes := night.changes:
        found = changes.with_finding("new failure", "mark no longer holds", "not compared")
        new = {change.id for change in found}
    failed = [
        result
        for result in sorted(results, key=lambda each: each.param_count or math.inf)
        if result.outcome == "failed" and result.failure and is_reducible(result.failure)
        if new is None or result.id in new
    ]
    return sorted(by_cause(failed).values(), key=len, reverse=True)


def _reduce(result: CaseResult, settings: Settings, folder: Path, seconds: float) -> Reduction:
    rows = {(row.name, row.framework): row for row in read_rows(settings.models)}
    if not (row := rows.get((result.model, result.framework))):
        raise UsageError(f"{settings.models} has no row for it")
    deadline = row.timeout or settings.stage_timeout
    if result.cause == "timeout" and 4 * deadline > seconds:
        raise UsageError(f"each trial that times out would take {deadline:g} s")
    [build] = builds_of(dataclasses.replace(settings, device=(result.device,)))
    build = dataclasses.replace(build, runner=build.runner if result.device_name else "")
    case = Case(row, result.shape, build)
    subject = Subject(case, dataclasses.replace(settings, benchmark=False), recorded=result)
    return reduce_failure(subject, folder / case.folder, seconds, all_in_budget=True)
