"""The first of a series of IREE's builds at which a case fails or slows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from shark.bench.paired import Limits
from shark.diagnose.timing import why_untimed
from shark.errors import SharkError
from shark.pipeline import run_case
from shark.report.comparison import paired_text
from shark.runs.changes import finding, judged, same_fault
from shark.runs.speed import time_cases
from shark.schema.case import Case
from shark.schema.result import CaseResult
from shark.settings import Settings
from shark.system.log import log
from shark.text import first_line
from shark.toolchain.builds import with_side

Judgement = Literal["good", "bad", "skipped"]


@dataclass(frozen=True)
class Boundary:
    last_good: str
    first_bad: str
    skipped: list[str]  # between the two: any of them may be the first


def narrow(names: Sequence[str], judge: Callable[[str], Judgement]) -> Boundary:
    """The first name is known to be good, and the last bad."""
    remaining = list(names)
    while len(remaining) > 2:
        middle = len(remaining) // 2
        match judge(remaining[middle]):
            case "good":
                remaining = remaining[middle:]
            case "bad":
                remaining = remaining[: middle + 1]
            case "skipped":
                del remaining[middle]
    good, bad = remaining
    return Boundary(good, bad, list(names[names.index(good) + 1 : names.index(bad)]))


def bisect(case: Case, names: Sequence[str], settings: Settings, limits: Limits) -> Boundary:
    """Each name is a release or a build folder, and is judged against the first as a gate would."""
    cases = {name: case.built_as(with_side(case.build, name)) for name in names}
    good, bad = (run_case(cases[name], settings, marked=False) for name in (names[0], names[-1]))
    if not judged(good):
        raise SharkError(f"{names[0]} cannot judge the case: {_reason(good)}")
    log.info(f"{names[0]}: good ({_reason(good)})" if good.red else f"{names[0]}: good")
    both_pass = good.gave_right_outputs and bad.gave_right_outputs
    if both_pass and (why := why_untimed(cases[names[0]].build, settings)):
        raise SharkError(f"the case passes at {names[0]} and at {names[-1]}, and {why}")

    def judgement(name: str) -> tuple[Judgement, str]:
        result = bad if name == names[-1] else run_case(cases[name], settings, marked=False)
        if not judged(result):
            return "skipped", _reason(result)
        if finding(good, result) == "new failure":
            return "bad" if same_fault(result, bad) else "skipped", _reason(result)
        if not both_pass:
            return "good", ""
        try:
            latency = time_cases(cases[names[0]], cases[name], settings, limits)
        except SharkError as error:
            return "skipped", first_line(error)
        if latency.verdict == "inconclusive":
            return "skipped", paired_text(latency)
        return "bad" if latency.verdict == "slower" else "good", paired_text(latency)

    def judge(name: str) -> Judgement:
        found, why = judgement(name)
        log.info(f"{name}: {found} ({why})" if why else f"{name}: {found}")
        return found

    if judge(names[-1]) != "bad":
        raise SharkError(f"the case is not seen to be worse at {names[-1]} than at {names[0]}")
    return narrow(names, judge)


def _reason(result: CaseResult) -> str:
    return f"{result.stage or 'skipped'}: {first_line(result.message)[:200]}"
