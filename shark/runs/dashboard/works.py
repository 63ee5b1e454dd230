"""What works: operators and architectures on each device, and the causes that block them."""

import collections
from collections.abc import Collection, Sequence

from shark.report import terminal
from shark.runs.changes import judged
from shark.schema.hunt import KINDS, Cause, Hunt, Operator, Verdicts
from shark.schema.result import CaseResult
from shark.schema.site import Blocker, Cell, Line, State
from shark.system.files import key_of
from shark.text import first_line
from shark.toolchain.diagnostics import gist
from shark.verify.failures import by_cause, cause_key, is_vague


def facts(
    hunt: Hunt | None, hunt_night: str, architectures: Sequence[CaseResult], night: str
) -> list[str]:
    """What the page is drawn from. The nights are those that stored each, if any did."""
    lines = []
    if compilers := sorted({each.compiler.partition(" ")[0] for each in architectures} - {""}):
        lines.append(f"Architectures: IREE {', '.join(compilers)}{night and f', on {night}'}.")
    if unrun := sum(x.outcome == "skipped" and not x.reached for x in architectures):
        lines.append(f"Cases of architectures that were not run: {unrun:,}.")
    if hunt:
        last, when = hunt.last, hunt_night and f", on {hunt_night},"
        lines.append(
            f"Operators: the programs of every hunt so far. The last{when} tried "
            f"{last.programs:,} with seed {last.seed} and IREE {last.compiler.partition(' ')[0]}. "
            f"New causes: {len(last.new)}. Mended: {len(last.mended)}."
        )
    return lines


def ranked_causes(hunt: Hunt, results: Sequence[CaseResult]) -> list[Blocker]:
    """Those that block the most models are first, and then the worst. The mended are last."""
    groups = by_cause([each for each in results if judged(each)])
    standing = {name: cause for name, cause in hunt.causes.items() if cause.state == "open"}
    found = []
    for name, cause in hunt.causes.items():
        if name in standing and _is_told_by_its_words(cause, standing.values()):
            found.append(_of_hunt(hunt, name, groups.pop(cause_key(cause.failure), [])))
        elif name in standing or name in hunt.last.mended:
            found.append(_of_hunt(hunt, name, []))
    found.sort(key=lambda x: (KINDS.index(hunt.causes[x.key].kind), -x.programs))
    found += map(_of_models, groups.values())
    return sorted(found, key=lambda x: (x.change == "mended", -len(x.models)))


def _is_told_by_its_words(cause: Cause, causes: Collection[Cause]) -> bool:
    """Whether a model that fails with the same diagnostic has this cause, and no other."""
    failure = cause.failure
    alike = [each for each in causes if cause_key(each.failure) == cause_key(failure)]
    return not is_vague(failure) and len(alike) == 1


def _of_hunt(hunt: Hunt, name: str, blocked: Sequence[CaseResult]) -> Blocker:
    cause = hunt.causes[name]
    return Blocker(
        key=name,
        summary=f"{', '.join(cause.chain.operators)}: {cause.summary}",
        kind=cause.kind,
        change="mended" if cause.state == "mended" else "new" if name in hunt.last.new else "",
        devices=sorted({*cause.devices, *(each.device for each in blocked)}),
        models=_models(blocked),
        cases=[_case(each) for each in blocked],
        programs=hunt.programs_failed(name),
        notes=[
            f"Found in IREE {cause.compiler}. Its row is {name}.",
            *([f"Not reduced: {cause.why_unreduced}"] if cause.why_unreduced else []),
            *_reasons(blocked),
        ],
    )


def _of_models(blocked: Sequence[CaseResult]) -> Blocker:
    first, reasons = blocked[0], _reasons(blocked)
    summary = gist(first.message)
    if first.failure and is_vague(first.failure):
        summary = reasons.pop(0) if reasons else f"{first.model}: {summary}"
    return Blocker(
        key=key_of(_case(first))[:16],
        summary=summary,
        kind=f"{first.cause} at {first.stage}" if first.stage != "compare" else "wrong answer",
        change="new" if all(each.outcome == "failed" for each in blocked) else "",
        devices=sorted({each.device for each in blocked}),
        models=_models(blocked),
        cases=[_case(each) for each in blocked],
        notes=reasons,
    )


def _case(result: CaseResult) -> str:
    """Its id alone may also be that of another list's case."""
    return f"{result.id} {result.source}"


def _models(results: Sequence[CaseResult]) -> list[str]:
    return sorted({f"{each.model} ({each.framework})" for each in results})


def _reasons(results: Sequence[CaseResult]) -> list[str]:
    known = (each.xfail_reason for each in results if each.outcome == "xfailed")
    return [reason for reason, _ in collections.Counter(filter(None, known)).most_common(5)]


def operator_lines(hunt: Hunt) -> list[Line]:
    return [
        _operator_line(hunt, framework, name, operator)
        for framework, operators in sorted(hunt.operators.items())
        for name, operator in sorted(operators.items())
    ]


def _operator_line(hunt: Hunt, framework: str, name: str, operator: Operator) -> Line:
    cells = {device: _operator_cell(hunt, each) for device, each in operator.verdicts.items()}
    failed = dict.fromkeys(cause for each in operator.verdicts.values() for cause in each.failed)
    why_not = max(operator.no_verdict, key=operator.no_verdict.__getitem__, default="")
    if not (why_not or cells):
        why_not = "not tried yet"
    return Line(
        name=name,
        framework=framework,
        state=(state := _state(cells.values())),
        cells=cells,
        causes=[cause for cause in failed if _state_of_cause(hunt, cause) == "open"],
        note=why_not if state == "unknown" else "",
    )


def _operator_cell(hunt: Hunt, verdicts: Verdicts) -> Cell:
    """A failure whose cause is unconfirmed is not held against IREE, and is no pass either."""
    failed = collections.Counter[str]()
    for cause, programs in verdicts.failed.items():
        failed[_state_of_cause(hunt, cause)] += programs
    passed, compiled = verdicts.passed, verdicts.compiled
    if failed["open"] and compiled and not passed:
        return Cell(f"{compiled} of {compiled + failed['open']} compile", "partly")
    if failed["open"]:
        return Cell(f"{passed} of {passed + failed['open']} pass", "partly" if passed else "fails")
    if failed["unconfirmed"]:
        return Cell(f"{passed} pass, {failed['unconfirmed']} undecided", "unknown")
    if passed:
        return Cell(f"{passed} of {passed} pass", "works")
    return Cell(f"{compiled} compiled" if compiled else "no verdict", "unknown")


def _state_of_cause(hunt: Hunt, name: str) -> str:
    return hunt.causes[name].state if name in hunt.causes else "unconfirmed"


def architecture_lines(results: Sequence[CaseResult], causes: Sequence[Blocker]) -> list[Line]:
    cause_of = {case: cause.key for cause in causes for case in cause.cases}
    models = collections.defaultdict(list)
    for result in results:
        if result.tried or result.red or result.marked_skip:
            models[result.model, result.framework].append(result)
    lines = []
    for (name, framework), own in sorted(models.items()):
        if all(each.stage == "import" for each in own):  # nothing says that it has a dynamic case
            own = [each for each in own if each.shape == "static"] or own
        cells = {f"{each.device} {each.shape}": _architecture_cell(each) for each in own}
        blocked = (cause_of[_case(each)] for each in own if _case(each) in cause_of)
        unjudged = (x.xfail_reason or first_line(x.message) for x in own if not judged(x))
        line = Line(
            name=name,
            framework=framework,
            state=_state(cells.values()),
            cells=cells,
            causes=list(dict.fromkeys(blocked)),
            note=next(unjudged, ""),
        )
        lines.append(line)
    return lines


def _architecture_cell(result: CaseResult) -> Cell:
    """It is red only for a failure of IREE's, whether or not that is known."""
    if result.gave_right_outputs and not result.unchecked:
        return Cell("pass", "works")
    if result.outcome not in ("failed", "xfailed"):
        return Cell(terminal.verdict(result), "unknown")
    if judged(result):
        return Cell(f"fails at {result.stage}", "fails")
    return Cell("not imported" if result.stage == "import" else "no verdict", "unknown")


def _state(cells: Collection[Cell]) -> State:
    states = {cell.state for cell in cells} - {"unknown"}
    return "partly" if len(states) > 1 else next(iter(states), "unknown")
