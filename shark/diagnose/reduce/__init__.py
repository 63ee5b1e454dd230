"""From a failure to the smallest program that fails in the same way. See docs/debugging.md.

`subject.py` finds how the case fails. `strategy.py` and `cutting.py` make candidates, and
`search.py` tries whether they fail in that way. This file writes the last that did.
"""

import dataclasses
import os
import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from shark.diagnose.candidates import MLIR, Candidate, Failing, TrialRunner
from shark.diagnose.framework_values import framework_values
from shark.diagnose.reduce.search import Judge, OutOfBudget, Search, severity_of
from shark.diagnose.reduce.strategy import search_all
from shark.diagnose.reduce.subject import NotReducible, Original, Subject, observe
from shark.diagnose.reference import (
    FRAMEWORK,
    NoReference,
    Reference,
    second_build,
    why_no_framework,
)
from shark.diagnose.saving import write_entry, write_reproducer
from shark.errors import StageError, UsageError
from shark.pipeline.context import command_context
from shark.pipeline.reproducer import move_reproducer
from shark.pipeline.reproducer.readme import describe_set
from shark.pipeline.reproducer.script import SCRIPT, TIMED_OUT
from shark.schema import tensors
from shark.schema.case import Case
from shark.schema.entry import Tensor
from shark.schema.row import Row
from shark.system import machine, machine_lock, process
from shark.system.journal import Journal
from shark.system.log import Progress, log
from shark.toolchain import compiler, runner
from shark.toolchain.builds import device_names
from shark.toolchain.diagnostics import compile_failure, run_failure
from shark.verify.failures import describe_failure, failure_of, same_failure

Ending = Literal["finished", "out of budget", "interrupted"]
_CHECKS = 3  # how many of the last candidates may turn out not to fail from their script
_FEW_LAYERS = 6
_SLACK_SECONDS = 30


@dataclass(frozen=True, kw_only=True)
class Reduction:
    folder: Path
    lines: int
    original_lines: int
    size: int  # of the whole reproducer, in bytes
    layers: tuple[str, ...]
    by_framework: bool
    trials: int
    seconds: float  # of the search
    ending: Ending  # if it was interrupted, the script has not been run


def reduce_failure(
    subject: Subject,
    folder: Path,
    budget: float,
    against: str | None = None,
    jobs: int | None = None,
    all_in_budget: bool = False,
) -> Reduction:
    """Write the reproducer to `folder`. `all_in_budget` counts the whole model's stages too."""
    case, started = subject.case, time.monotonic()
    with command_context(case, subject.settings) as context, machine_lock.shared():
        if all_in_budget:
            context.journal.timeout = min(context.journal.timeout, budget)
        original = observe(subject, context)
        log.info(f"{case}: {describe_failure(original.failure)}")
        if original.failure.kind == "timeout":
            _require_time(context.journal.timeout, budget)
            jobs = 1  # a trial that shares the cores could be late for that reason alone
        trials = TrialRunner(case, original.module, context)
        if against is None and original.calls.wrong:
            against = _passing_device(subject)
        judge = _judge(original, trials, against)
        first = _first_failing(original, judge)
        if not all_in_budget:
            started = time.monotonic()
        search = Search(
            judge=judge,
            found=[first],
            budget=budget,
            jobs=jobs or machine.cores(),
            progress=Progress(f"{case}: reducing", budget, started),
        )
        ending: Ending = "finished"
        try:
            search_all(search)
        except OutOfBudget:
            ending = "out of budget"
        except KeyboardInterrupt:
            ending = "interrupted"
        seconds = search.seconds
        written, ending = _write(search, ending, original)
        size = sum(path.stat().st_size for path in written.iterdir())
        return Reduction(
            folder=_keep(written, folder),
            lines=search.best.graph.lines,
            original_lines=trials.whole().graph.lines,
            size=size,
            layers=_layers(search.found),
            by_framework=judge.by_framework,
            trials=len(search.tried),
            seconds=seconds,
            ending=ending,
        )


def _require_time(deadline: float, budget: float) -> None:
    if 2 * deadline > budget:
        raise UsageError(
            f"each trial that times out takes {deadline:g} s, and the budget is {budget:g} s: "
            "raise --budget, or give the case a shorter deadline"
        )


def _passing_device(subject: Subject) -> str | None:
    """One on which the case passed in the run that it failed in."""
    names = device_names(subject.settings)
    passed = subject.recorded.passes_on if subject.recorded else ()
    return next((name for name in passed if name in names), None)


def _judge(original: Original, trials: TrialRunner, against: str | None) -> Judge:
    """A second build is the better reference: it has every value, and after any edit."""
    row, module, failure, calls = trials.case.row, trials.module, original.failure, original.calls
    wrong = calls.wrong
    if against is not None and (failure.stage == "compile" or (against == FRAMEWORK and not wrong)):
        log.warning(f"--against has no effect on this failure at {failure.stage}")
        against = None
    if failure.stage == "compile":
        return Judge(trials, failure, None, None)
    if not wrong:  # the second build only computes what a cut is fed
        feeder = second_build(trials, against, ())
        return Judge(trials, failure, feeder, None, overwrites=bool(calls.overwritten))
    reference = Reference(row.framework)
    if against != FRAMEWORK:
        try:
            reference = second_build(trials, against, calls.numbers)
        except NoReference as error:
            if against is not None or why_no_framework(row):
                raise
            log.info(f"{error.reason}, so right values are taken from {reference.name}")
    each = module.program.sets[wrong.input_set]
    golden = tensors.load(module.entry.path, each.goldens[each.positions.index(wrong.output)])
    return Judge(trials, failure, reference, severity_of(wrong, golden), ring=each.ring)


def _first_failing(original: Original, judge: Judge) -> Failing:
    """The whole program, and one call of it that fails."""
    trials, module, journal = judge.trials, original.module, judge.trials.context.journal
    calls = original.calls
    if not judge.reference:
        whole = dataclasses.replace(trials.whole(), run_flags=())
        return Failing(candidate=whole, module=module.path, error=calls.error)
    *earlier, call = _calls(original, judge, journal)
    if judge.overwrites:
        call = dataclasses.replace(call, watched=calls.overwritten[0])
        return Failing(candidate=call, module=module.path, outputs=trials.saved(calls.outputs))
    if not calls.wrong:
        return Failing(candidate=call, module=module.path, error=calls.error)
    if judge.by_framework:
        call = trials.edited(call, "isolate")
        right = framework_values(trials, calls.numbers, call.graph)
        call = dataclasses.replace(call, right=right)
    if module.program.carried:  # the fault may be in what an earlier call handed on
        found = next(filter(None, (judge.examine(x, journal) for x in (*earlier, call))), None)
    else:
        found = judge.mismatched(call, module.path, calls.outputs, journal)
    if not found:
        raise NotReducible("its outputs differ from the reference's by no more than rounding")
    return found


def _calls(original: Original, judge: Judge, journal: Journal) -> Iterator[Candidate]:
    """The call that fails. In generation, each call up to it, with what is carried as an input."""
    program, wrong, numbers = original.module.program, original.calls.wrong, original.calls.numbers
    if not program.carried:
        judged = [wrong.output] if wrong else []
        yield dataclasses.replace(judge.trials.whole(numbers), judged=tuple(judged))
        return
    state: dict[str, Tensor] = {}
    last = numbers[-1]
    for number in numbers:
        each = program.sets[number]
        call = judge.trials.whole([number])
        inputs = zip(each.inputs, call.inputs or (), strict=True)
        judged = list(range(each.output_count - len(each.carried), each.output_count))
        if wrong and number == last:
            judged.insert(0, wrong.output)
        call = dataclasses.replace(
            call,
            inputs=tuple(state.get(stored.file, given) for stored, given in inputs),
            judged=tuple(judged) if wrong else (),
        )
        yield call
        if each.carried and number < last:
            build = judge.reference.module if wrong and judge.reference else None
            outputs = judge.trials.saved(judge.outputs(call, journal, build)[-len(each.carried) :])
            state |= {x.file: output for x, output in zip(each.carried, outputs, strict=False)}


def _write(search: Search, ending: Ending, original: Original) -> tuple[Path, Ending]:
    """The smallest candidate whose script fails. Once interrupted, its trial has to do."""
    judge, trials, case = search.judge, search.trials, search.trials.case
    sets = [original.module.program.sets[number] for number in original.calls.numbers]
    for _ in search.found[-_CHECKS:]:
        failing, best = search.found[-1], search.best
        facts = {
            "reduced from": f"{trials.whole().graph.lines:,} lines of MLIR",
            "input": describe_set(sets[-1]) if sets else "",
            "layers": ", ".join(_layers(search.found)),
            "golden from": judge.reference.name if judge.reference and failing.right else "",
        }
        wide = failing.right and failing.right.wide
        row = Row(case.row.name, case.row.framework, rtol=0.0, atol="auto" if wide else best.atol)
        mlir = trials.folder() / (MLIR if best.graph.ops else best.mlir.name)
        entry = write_entry(trials, failing, mlir, case.shape)
        written = write_reproducer(trials, failing, entry, Case(row, case.shape, case.build), facts)
        try:
            if ending == "interrupted" or _fails_again(judge, failing, written):
                return written, ending
        except KeyboardInterrupt:
            return written, "interrupted"
        log.warning(f"a program of {best.graph.lines} lines failed once, and not again")
        search.found.pop()
    raise NotReducible("the failure comes and goes: no reproducer's script showed it")


def _layers(found: Sequence[Failing]) -> tuple[str, ...]:
    """The model's that it is from, going by the last candidate whose locations name a few."""
    for graph in (each.candidate.graph for each in reversed(found)):
        names = tuple(dict.fromkeys(op.layer for op in graph.ops if op.computes and op.layer))
        if 0 < len(names) <= _FEW_LAYERS:
            return names
    return ()


def _fails_again(judge: Judge, failing: Failing, reproducer: Path) -> bool:
    """A script does not reach a board, so there the trial is made once more."""
    if judge.reference and judge.trials.module.binary.runner.remote:
        return bool(judge.examine(failing.candidate, judge.trials.journal()))
    return _script_fails(judge, reproducer)


def _script_fails(judge: Judge, reproducer: Path) -> bool:
    """Whether repro.sh, run in a copy of the folder with the case's tools, has the failure."""
    copy = shutil.copytree(reproducer, judge.trials.folder() / "copy")
    (copy / compiler.MODULE).unlink(missing_ok=True)
    module, wanted = judge.trials.module, judge.failure
    path = [str(module.tools.path(compiler.TOOL).parent), os.environ.get("PATH", os.defpath)]
    variables = {"PATH": os.pathsep.join(path), "DEVICE": module.device.uri}
    if judge.reference:
        variables["RUNTIME"] = str(module.binary.runner.path(module.tools, runner.TOOL).parent)
    journal = Journal(timeout=2 * judge.trials.context.journal.timeout + _SLACK_SECONDS)
    try:
        ran = process.run([copy / SCRIPT], journal, env=variables)
        if wanted.stage == "run" and wanted.kind == "error" and (copy / compiler.MODULE).exists():
            # The compiler's warnings would be taken for the runtime's words.
            ran = process.run([copy / SCRIPT, "--skip-compile"], journal, env=variables)
    except StageError as raised:
        error = raised
    else:
        if not ran.status or wanted.kind == "timeout":
            return ran.status == TIMED_OUT
        if judge.severity or judge.overwrites:
            return "[FAILED]" in ran.log  # as both the runtime's comparison and ours say
        error = run_failure(ran, runner.TOOL, False) if judge.reference else compile_failure(ran)
    failure = failure_of(error, wanted.stage, ())
    return bool(failure and same_failure(wanted, failure))


def _keep(written: Path, folder: Path) -> Path:
    """If a file of one of its names has appeared meanwhile, the result gets a folder inside."""
    names = {compiler.MODULE, *(path.name for path in written.iterdir())}
    if taken := [name for name in sorted(names) if os.path.lexists(folder / name)]:
        log.warning(f"{folder / taken[0]} is there already, and is left as it is")
        folder = Path(tempfile.mkdtemp(prefix="reduced_", dir=folder))
    move_reproducer(written, folder)
    return folder
