"""Which of a case's input sets its reproducer takes along, and the steps that call them."""

import dataclasses
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from shark.pipeline.context import Context
from shark.pipeline.outcome import Attempt
from shark.pipeline.reproducer.calls import FailingCalls, fewest_calls, has_state, with_calls
from shark.pipeline.reproducer.steps import Step
from shark.schema import tensors
from shark.schema.entry import Program
from shark.schema.result import CaseResult
from shark.schema.tensors import Array
from shark.toolchain import driver, runner
from shark.toolchain.module import Module, call_of
from shark.verify import goldens
from shark.verify.compare import Expected, restack


@dataclass(frozen=True, kw_only=True)
class Selection:
    program: Program  # with those sets alone
    numbers: Sequence[int]  # that they have in the case
    outputs: Mapping[int, Sequence[Array]] = field(default_factory=dict)  # by that number
    failing: FailingCalls | None = None  # if the last fails, and the others are there for its sake

    @property
    def overwritten(self) -> tuple[int, ...]:
        """The inputs of the last, where changing them is all that it does wrong."""
        return self.failing.overwritten if self.failing and not self.failing.wrong else ()


def select(result: CaseResult, attempt: Attempt, context: Context) -> Selection:
    """The set that fails, after any that it needs. Where no one set fails, all of them."""
    module, outputs = attempt.module, attempt.outputs
    assert module
    program = module.program
    if result.stage == "compile" and program.sets:  # they only name the functions
        firsts = [program.sets.index(sets[0]) for sets in program.functions.values()]
        return Selection(program=with_calls(module, firsts).program, numbers=firsts)
    if result.stage == "run" and not outputs and result.failure:  # the very first call
        return Selection(program=with_calls(module, [0]).program, numbers=[0])
    is_wrong = outputs and result.stage in ("run", "compare")
    if outputs and is_wrong and (found := fewest_calls(outputs, module, attempt.case, context)):
        return Selection(
            program=with_calls(module, found.numbers).program,
            numbers=found.numbers,
            outputs={found.numbers[-1]: found.outputs},
            failing=found,
        )
    given = dict(enumerate(outputs.sets if outputs else ()))
    return Selection(program=program, numbers=range(len(program.sets)), outputs=given)


def write_steps(
    folder: Path, selection: Selection, attempt: Attempt, context: Context
) -> list[Step]:
    """Also writes the files that they need besides the entry's: drivers, and a stacked golden."""
    program, numbers = selection.program, selection.numbers
    singles = [_single(folder, number, selection, attempt) for number in numbers]
    # What a call carries over goes through files, and other state needs the module to stay loaded.
    if program.carried or not (selection.failing or has_state(program)):
        return singles
    assert attempt.module
    steps = []
    for places in program.sequences:
        if len(places) == 1 and not selection.overwritten:
            steps.append(singles[places[0]])
            continue
        name = f"driver{len(steps) or ''}"
        chosen = [numbers[place] for place in places]
        made = _driver(folder, name, chosen, selection, attempt.module, context)
        steps.append(_driven(made, [singles[place] for place in places], selection))
    return steps


def _single(folder: Path, number: int, selection: Selection, attempt: Attempt) -> Step:
    row, module = attempt.case.row, attempt.module
    assert module
    each, arrays = module.program.sets[number], selection.outputs.get(number)
    wanted, count = goldens.load(module.entry, module.program, each, row), each.output_count
    if module.entry.manifest.plain and arrays:
        wanted = restack(arrays[: row.judged_outputs], wanted)
    if wanted and not wanted[0].file:
        file = tensors.save(folder, "golden.bin", "", wanted[0].golden).file
        wanted = [dataclasses.replace(wanted[0], file=file)]
    if row.first_output_only and arrays:
        count = len(arrays) + len(each.carried)
    elif module.entry.manifest.plain and not row.first_output_only:
        count = len(wanted)
    return Step(
        title=f"Input set {number}" + (f" ({each.label})" if each.label else ""),
        call=call_of(module.program, each, Path(), Path()),
        count=count,
        expected=[_as_returned(x, arrays or ()) for x in wanted[: row.judged_outputs]],
    )


def _as_returned(expected: Expected, arrays: Sequence[Array]) -> Expected:
    """Any other type than the golden's, with or without its sign, is a fault."""
    seen = tensors.type_of(arrays[expected.position]) if expected.position < len(arrays) else ""
    is_right = seen in (expected.type, expected.type.removeprefix("u"))
    return dataclasses.replace(expected, returned_as=seen if is_right else "")


def _driver(
    folder: Path,
    name: str,
    numbers: Sequence[int],
    selection: Selection,
    module: Module,
    context: Context,
) -> driver.Driver:
    """With its sources and its modules in the folder."""
    calls = [module.call(module.program.sets[number]) for number in numbers]
    journal = context.journal
    with journal.stage("run"), context.cache.scratch() as scratch:
        with runner.load(module.binary, journal) as loaded:
            made = loaded.driver_for(calls, bool(selection.overwritten), scratch)
        paths = driver.build(made, module.binary)
    sources = (*made.sources[:-1], made.sources[-1]._replace(name=name))
    for source, path in zip(sources, paths, strict=True):
        (folder / f"{source.name}.mlir").write_text(source.text, encoding="utf-8")
        shutil.copyfile(path, folder / f"{source.name}.vmfb")
    return dataclasses.replace(made, sources=sources)


def _driven(made: driver.Driver, singles: Sequence[Step], selection: Selection) -> Step:
    """The steps of one sequence, as one."""
    expected: list[Expected] = []
    for place, step in enumerate(singles):
        if not selection.failing or place == len(singles) - 1:
            start = sum(made.counts[:place])
            expected += [dataclasses.replace(x, position=start + x.position) for x in step.expected]
    outputs, last = sum(made.counts), singles[-1]
    unchanged = tuple(
        (outputs + made.watched.index((len(singles) - 1, at)), str(last.call.inputs[at].value))
        for at in selection.overwritten
    )
    title = f"{last.title} is called, and its inputs are read back"
    if earlier := len(singles) - 1:
        before = "1 earlier call" if earlier == 1 else f"{earlier} earlier calls"
        title = f"{last.title} is called after {before} on one loaded module"
    inputs = tuple(argument for step in singles for argument in step.call.inputs)
    return Step(
        title=title,
        call=dataclasses.replace(made.call, inputs=inputs),
        drivers=made.sources,
        count=outputs + len(made.watched),
        expected=expected,
        unchanged=unchanged,
    )
