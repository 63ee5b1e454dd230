"""The compare stage: a module's outputs against the entry's goldens."""

import dataclasses
from collections.abc import Sequence

from shark.errors import StageError
from shark.pipeline.context import Context
from shark.pipeline.run import RunOutputs
from shark.schema.entry import Program
from shark.schema.result import Accuracy
from shark.schema.row import Row
from shark.schema.tensors import Array, describe
from shark.toolchain.module import Module
from shark.verify import goldens
from shark.verify.compare import compare_outputs, explain_mismatch, restack


class Mismatch(StageError):
    """The outputs have the goldens' form, and other values."""

    def __init__(self, diagnostic: str, accuracy: tuple[Accuracy, ...]) -> None:
        super().__init__(diagnostic)
        self.accuracy = accuracy


def compare(
    outputs: RunOutputs, module: Module, row: Row, context: Context
) -> tuple[Accuracy, ...]:
    """The accuracy of each output of each input set, if all are within the row's tolerance."""
    with context.journal.stage("compare"):
        accuracy: tuple[Accuracy, ...] = ()
        for number, actuals in enumerate(outputs.sets):
            accuracy += tuple(compare_set(actuals, number, module, row))
        if failures := [each for each in accuracy if not each.passed]:
            where = _describe_set(module.program, failures[0].input_set)
            raise Mismatch(explain_mismatch(failures, row.tolerance, where), accuracy)
        if outputs.unsteady:
            raise Mismatch(outputs.unsteady, accuracy)
    return accuracy


def _describe_set(program: Program, number: int) -> str:
    each = program.sets[number]
    function = f" of {each.function}" if each.function else ""
    inputs = ", ".join(describe(tensor.type, tensor.shape) for tensor in each.inputs)
    return f"input set {number}{function}: {inputs}"


def compare_set(actuals: Sequence[Array], number: int, module: Module, row: Row) -> list[Accuracy]:
    """Some engine's outputs against the goldens of one input set."""
    count = row.judged_outputs
    each = module.program.sets[number]
    wanted = goldens.load(module.entry, each, row)
    if module.entry.manifest.plain:
        wanted = restack(actuals[:count], wanted)
    found = compare_outputs(actuals[:count], wanted[:count], row.tolerance, number)
    return [dataclasses.replace(accuracy, function=each.function) for accuracy in found]
