"""The compare stage: a module's outputs against the entry's goldens."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from shark.errors import Cause, StageError
from shark.pipeline import commands
from shark.pipeline.context import Context
from shark.pipeline.run import RunOutputs
from shark.schema import tensors
from shark.schema.entry import RINGS, Ring, Tensor
from shark.schema.result import Accuracy
from shark.schema.row import Row
from shark.schema.tensors import Array, describe
from shark.system.log import log
from shark.toolchain.module import Module
from shark.verify import goldens
from shark.verify.compare import accepts, compare_output, explain_mismatch, restack
from shark.verify.marks import marks_of

_NAMED_SETS = 4


class SetsFailed(StageError):
    """Some input sets failed. The message is about the first of the innermost ring that did."""

    accuracy: tuple[Accuracy, ...] = ()  # of every set that gave outputs
    numbers: tuple[int, ...] = ()  # of those that failed, in any way
    ring: Ring = "typical"


class Mismatch(SetsFailed):
    """The outputs have the goldens' form, and other values."""


def compare(
    outputs: RunOutputs, module: Module, row: Row, context: Context, only: int | None = None
) -> tuple[Accuracy, ...]:
    """The accuracy of each output of each input set, or of `only` that one, if all are right."""
    with context.journal.stage("compare"):
        accuracy: tuple[Accuracy, ...] = ()
        errors = dict(outputs.failures)
        for number, actuals in enumerate(outputs.sets):
            try:
                if only in (None, number) and (actuals or not outputs.failures):
                    accuracy += tuple(compare_set(actuals, number, module, row))
            except StageError as error:
                if error.cause != "error":
                    raise
                errors[number] = error
        if failure := _failure(outputs, errors, accuracy, module, row, context):
            failure.accuracy = accuracy
            raise failure
        if parting := next((each for each in accuracy if each.same_token is False), None):
            log.warning(
                f"{context.journal.label}: its logits pass, but at {parting.label} a near-tie "
                "makes greedy decoding choose another token than the framework's"
            )
        if only is None:
            _require_a_decided_answer(accuracy, row)
    return accuracy


def _failure(
    outputs: RunOutputs,
    errors: Mapping[int, StageError],
    accuracy: Sequence[Accuracy],
    module: Module,
    row: Row,
    context: Context,
) -> SetsFailed | None:
    """`errors` are for the sets that gave no outputs of the goldens' form."""
    sets, wrong = module.program.sets, [each for each in accuracy if not each.passed]
    changed = {
        number: positions
        for number, found in outputs.overwritten.items()
        if (positions := [x for x in found if x not in sets[number].overwrites])
    }
    numbers = sorted({*errors, *changed, *(each.input_set for each in wrong)})
    if not numbers:
        return Mismatch(outputs.unsteady) if outputs.unsteady else None
    ring = min((sets[number].ring for number in numbers), key=RINGS.index)
    inner = [number for number in numbers if sets[number].ring == ring]
    wrong = [each for each in wrong if each.ring == ring]
    if broken := [number for number in inner if number in errors]:
        first, error = broken[0], errors[broken[0]]
        advice = [*str(error).removeprefix(error.diagnostic).splitlines()[1:]]
        advice += _where(first, numbers, module)
        failure = SetsFailed(
            error.diagnostic, error.cause, advice=advice, signal=error.signal, log=error.log
        )
        failure.stage = "run" if first in outputs.failures else "compare"
    elif wrong:
        cause, blame = _blame(wrong, outputs, module, row, context)
        advice = [*_where(wrong[0].input_set, numbers, module), *blame]
        failure = Mismatch(_explain(wrong, module, row), cause, advice=advice)
    else:
        names = ", ".join(f'input {x} "{sets[inner[0]].inputs[x].name}"' for x in changed[inner[0]])
        problem = f"the call overwrites its {names}, which a caller may use again"
        failure = SetsFailed(problem, advice=_where(inner[0], numbers, module))
    failure.numbers, failure.ring = tuple(numbers), ring
    return failure


def _blame(
    wrong: Sequence[Accuracy], outputs: RunOutputs, module: Module, row: Row, context: Context
) -> tuple[Cause, list[str]]:
    """Whose doing some wrong values are, with the reason if there is more to say."""
    sets = module.program.sets
    if all(_sides_with(sets[x.input_set].answers, x, outputs, module, row) for x in wrong):
        return "setup", [f"these goldens are not {row.framework}'s answer, which IREE does give"]
    if all(_sides_with(sets[x.input_set].export_answers, x, outputs, module, row) for x in wrong):
        return "setup", [
            f"the export changes the answer, not IREE: {row.framework} gives the same as IREE "
            "when it runs the exported program"
        ]
    if all(sets[each.input_set].undefined for each in wrong):
        why = sets[wrong[0].input_set].undefined
        return "setup", [
            f"{row.framework} leaves the answer open on these inputs: {why}",
            "give inputs that avoid that, with `inputs` or `data`",
        ]
    # A mark that was made with these very goldens still holds.
    if module.entry.manifest.optimised_goldens and not marks_of(row, module.device.kind):
        blame = (
            "an earlier release made these goldens with the framework's optimisations on, "
            "which can change an answer"
        )
        return "setup", [blame, *commands.rebuilding(row, context.settings)]
    if row.has_tolerance and row.atol not in (0, "auto") and wrong[0].ring == "typical":
        lenient = dataclasses.replace(row, has_tolerance=False)
        numbers = {each.input_set for each in wrong}
        again = (x for n in numbers for x in compare_set(outputs.sets[n], n, module, lenient))
        if all(each.passed and each.passed_by != "default" for each in again):
            return "error", [
                f"that is within {row.framework}'s own rounding, which is allowed for "
                "where a row has no rtol and no atol"
            ]
    return "error", []


def _require_a_decided_answer(accuracy: Sequence[Accuracy], row: Row) -> None:
    """An output that passed only where any answer would have done has not been checked."""
    outputs: dict[tuple[str, str], list[Accuracy]] = {}
    for each in accuracy:
        outputs.setdefault((each.function, each.name), []).append(each)
    for (_, name), sets in outputs.items():
        decided = [each for each in sets if each.passed_by != "default"]
        if all(each.ring != "typical" for each in decided) and len(decided) < len(sets) / 4:
            raise StageError(
                f'"{name}" cannot be checked: IREE gives another answer than {row.framework}, '
                "whose own depends as much on rounding, or on the order of equal values",
                "setup",
                advice=["give it inputs on which it is steadier, with `inputs` or `data`"],
            )


def compare_set(actuals: Sequence[Array], number: int, module: Module, row: Row) -> list[Accuracy]:
    """Some engine's outputs against the goldens of one input set."""
    each = module.program.sets[number]
    wanted = goldens.load(module.entry, module.program, each, row)
    count = each.output_count - len(each.carried)
    if row.first_output_only and wanted:
        actuals, count = actuals[: wanted[0].position + 1], wanted[0].position + 1
    if module.entry.manifest.plain:
        wanted = restack(actuals, wanted)[: row.judged_outputs]
        count = len(wanted)
    if len(actuals) != count:
        names = ", ".join(expected.name for expected in wanted)
        raise StageError(f"the module gave {len(actuals)} outputs, for {count} ({names})")
    found = [compare_output(actuals[x.position], x, number) for x in wanted]
    found = [
        dataclasses.replace(x, function=each.function, label=each.label, ring=each.ring)
        for x in found
    ]
    if module.program.carried:
        # Each step was fed the framework's token. Free decoding keeps to those while it picks them.
        logits = tensors.load(module.entry.path, each.goldens[0])
        same = np.array_equal(actuals[0].argmax(-1), logits.argmax(-1))
        found[0] = dataclasses.replace(found[0], same_token=same)
    return found


def _sides_with(
    answers: Sequence[Tensor], failure: Accuracy, outputs: RunOutputs, module: Module, row: Row
) -> bool:
    """Whether an output that fails its golden is one of these answers, which fails it too."""
    if not answers:
        return False
    each = module.program.sets[failure.input_set]
    index = each.positions.index(failure.output)
    own, golden = (tensors.load(module.entry.path, x[index]) for x in (answers, each.goldens))
    actual = outputs.sets[failure.input_set][failure.output].view(own.dtype)
    return accepts(actual, own, row.tolerance) and not accepts(own, golden, row.tolerance)


def _explain(wrong: Sequence[Accuracy], module: Module, row: Row) -> str:
    first = wrong[0]
    each = module.program.sets[first.input_set]
    wanted = goldens.load(module.entry, module.program, each, row)
    return explain_mismatch(wrong, next(x for x in wanted if x.position == first.output))


def _where(number: int, failed: Sequence[int], module: Module) -> list[str]:
    """Which set a message is about, and how the others did."""
    sets = module.program.sets
    each = sets[number]
    where = f"input set {number}" if each.ring == "typical" else f"{each.ring} input set {number}"
    if each.function:
        where += f" of {each.function}"
    if each.label:
        where += f" ({each.label})"
    given = [tensor for tensor in each.inputs if tensor.file not in module.program.carried]
    given = [tensor for tensor in given if not tensor.is_parameter]
    lines = [f"on {where}: {', '.join(describe(tensor.type, tensor.shape) for tensor in given)}"]
    others = [sets[other] for other in failed if other != number]
    if each.ring == "typical":
        return [f"{lines[0]}; {len(others)} more of {len(sets)} sets failed"] if others else lines
    inner = " and ".join(RINGS[: RINGS.index(each.ring)])
    lines.append(f"the {inner} inputs passed")
    if others:
        lines[-1] += f"; also failed: {'; '.join(x.label for x in others[:_NAMED_SETS])}"
    if others[_NAMED_SETS:]:
        lines[-1] += f"; and {len(others) - _NAMED_SETS} more"
    return lines
