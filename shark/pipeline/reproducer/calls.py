"""The fewest calls that show a case's failure: the set that fails, after any that it needs."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from shark.errors import StageError
from shark.pipeline.compare import Mismatch, compare
from shark.pipeline.context import Context
from shark.pipeline.run import RunOutputs, run
from shark.schema.case import Case
from shark.schema.entry import RINGS, Program
from shark.schema.failure import Failure
from shark.schema.result import Accuracy
from shark.schema.row import Row
from shark.schema.tensors import Array
from shark.toolchain.module import Module
from shark.verify.failures import failure_of, set_name


@dataclass(frozen=True, kw_only=True)
class FailingCalls:
    numbers: tuple[int, ...]  # of the program's sets, in order. The last is the one that fails
    error: StageError
    outputs: Sequence[Array] = ()  # of that one, if it returned
    overwritten: tuple[int, ...] = ()  # the inputs that it changed, and that the model does not

    @property
    def accuracy(self) -> tuple[Accuracy, ...]:
        return self.error.accuracy if isinstance(self.error, Mismatch) else ()

    @property
    def wrong(self) -> Accuracy | None:
        """The first output that has wrong values."""
        return next((each for each in self.accuracy if not each.passed), None)

    def failure(self, program: Program) -> Failure | None:
        failed = [program.sets[number] for number in self.numbers[-1:]]
        return failure_of(self.error, self.error.stage or "run", self.accuracy, failed)


def has_state(program: Program) -> bool:
    """Whether a set's goldens hold only after the calls before it."""
    return bool(program.carried) or any(each.stateful for each in program.signatures.values())


def with_calls(module: Module, numbers: Sequence[int]) -> Module:
    """Its program has only these sets, as one sequence."""
    first, *later = (module.program.sets[number] for number in numbers)
    sets = [dataclasses.replace(first, continues=False)]
    sets += [dataclasses.replace(each, continues=True) for each in later]
    return dataclasses.replace(module, program=dataclasses.replace(module.program, sets=(*sets,)))


def try_calls(
    module: Module, numbers: Sequence[int], row: Row, context: Context
) -> FailingCalls | None:
    """Make the calls on one loaded module. None if the last of them passes."""
    try:
        outputs = run(with_calls(module, numbers), context)
    except StageError as error:
        if error.cause in ("setup", "machine", "harness"):
            raise
        return FailingCalls(numbers=(numbers[0],), error=error)
    return _judged(outputs, len(numbers) - 1, numbers, module, row, context)


def failing_calls(module: Module, case: Case, context: Context) -> FailingCalls | None:
    """Run the module until a set fails. The first goes alone, since a call can take minutes."""
    first = try_calls(module, [0], case.row, context)
    if first or len(module.program.sets) == 1:
        return first
    return fewest_calls(run(module, context), module, case, context)


def fewest_calls(
    outputs: RunOutputs, module: Module, case: Case, context: Context
) -> FailingCalls | None:
    """From the outputs of all the module's sets. None if no set fails by its own outputs."""
    program, faults = module.program, []
    for sequence in program.sequences:
        for number in sequence:
            before = [n for n in range(sequence.start, number) if n not in outputs.failures]
            faults.append(_judged(outputs, number, [*before, number], module, case.row, context))
    if not any(faults):
        return None
    found = min(filter(None, faults), key=lambda each: _rank(each, program, case))
    *before, number = found.numbers
    if has_state(program) or not before:
        return found
    if found.error.cause == "timeout":  # each try would take as long again
        return dataclasses.replace(found, numbers=(number,))
    for earlier in _shorter(before, number):
        again = try_calls(module, [*earlier, number], case.row, context)
        if again and again.numbers[-1] == number and _is_alike(again, found):
            return again
    return found


def _rank(calls: FailingCalls, program: Program, case: Case) -> tuple[bool, int, bool, bool]:
    """As the case's message chooses, but a set that a known failure names comes last."""
    each = program.sets[calls.numbers[-1]]
    names = (name for known in case.known_failures for name in known.failure.sets)
    is_known = set_name(each) in {name.rpartition(", output ")[0] or name for name in names}
    only_overwrites = bool(calls.overwritten) and not calls.wrong
    return is_known, RINGS.index(each.ring), only_overwrites, bool(calls.wrong)


def _shorter(before: Sequence[int], number: int) -> Iterator[Sequence[int]]:
    """Calls that may do in place of all those before a set: none, itself, one, or the last few."""
    choices = [(), (number,), (before[-1],), (before[0],)]
    choices += [(*before[-(2**power) :],) for power in range(1, len(before).bit_length())]
    return (each for each in dict.fromkeys(choices) if list(each) != list(before))


def _is_alike(one: FailingCalls, other: FailingCalls) -> bool:
    ways = [(x.error.stage, x.error.cause, bool(x.wrong), x.overwritten) for x in (one, other)]
    return ways[0] == ways[1]


def _judged(
    outputs: RunOutputs,
    place: int,
    numbers: Sequence[int],
    module: Module,
    row: Row,
    context: Context,
) -> FailingCalls | None:
    """The call at a place in the outputs, by the compare stage, as if no other had been made."""
    number, sets = numbers[-1], module.program.sets
    arrays, changed = outputs.sets[place], outputs.overwritten.get(place, ())
    if not (arrays or changed or place in outputs.failures) and outputs.failures:
        return None  # it was not reached
    alone = RunOutputs(
        sets=[arrays if each == number else [] for each in range(len(sets))],
        failures={number: outputs.failures[place]} if place in outputs.failures else {},
        overwritten={number: changed},
    )
    try:
        compare(alone, module, row, context, only=number)
    except StageError as raised:
        changed = tuple(each for each in changed if each not in sets[number].overwrites)
        return FailingCalls(numbers=(*numbers,), error=raised, outputs=arrays, overwritten=changed)
    return None
