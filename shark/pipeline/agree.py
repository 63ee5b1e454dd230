"""Part of the compare stage: whether the predictions on a row's data are the framework's."""

import dataclasses
from collections.abc import Iterator

from shark.errors import StageError, at_stage
from shark.pipeline.context import Context
from shark.pipeline.run import RunOutputs, run
from shark.schema import tensors
from shark.schema.agreement import Agreement
from shark.schema.entry import Entry, InputSet, Program
from shark.schema.predictions import Head, find_head
from shark.schema.row import Row
from shark.schema.tensors import Array, describe
from shark.system.log import Progress, Waypoint, log
from shark.toolchain.module import Module
from shark.verify.agreement import Tally, counted_sets


def find_predictions(entry: Entry, program: Program, row: Row) -> Head | None:
    """Where the program's predictions are. Refuses a `min_agreement` that has nothing to count."""
    is_gated = row.min_agreement is not None
    if not (is_gated or entry.manifest.recipe.data):
        return None
    sets = [program.sets[number] for number in counted_sets(entry, program)]
    head = find_head(sets[0].goldens) if sets else None
    if head:
        is_labelled = any(x.label is not None for each in sets for x in each.examples)
        return head if head.is_named or is_gated or is_labelled or program.further else None
    if not is_gated:
        return None
    problem = "min_agreement needs examples to count: give them with `data`"
    if sets:
        found = ", ".join(f'"{x.name}" {describe(x.type, x.shape)}' for x in sets[0].goldens)
        problem = (
            "min_agreement needs an output with scores of two or more classes or tokens, "
            f"or with embeddings, and the model gives {found}"
        )
    with at_stage("import"):
        raise StageError(problem, "setup")


def measure_agreement(
    outputs: RunOutputs, module: Module, row: Row, context: Context
) -> Agreement | None:
    """None if there is nothing to count, or a set gave no output of its golden's form."""
    entry, program = module.entry, module.program
    head = find_predictions(entry, program, row)
    if not head or outputs.failures:
        return None
    numbers = counted_sets(entry, program)
    first = program.sets[numbers[0]]
    name, position = first.goldens[head.index].name, first.positions[head.index]
    tally = Tally(entry, head.kind)
    with context.journal.stage("compare"):
        for number in numbers:
            each, given = program.sets[number], outputs.sets[number]
            if position not in each.positions or position >= len(given):
                return None
            golden = each.goldens[each.positions.index(position)]
            if given[position].shape != golden.shape:
                return None
            tally.add(each, given[position], tensors.load(entry.path, golden))
        held = tally.examples
        for each, given in _further_outputs(module, context):
            tally.add(each, given[position], None)
    if program.further:
        log.warning(
            f"{row.name}: its outputs are too large to keep, so {held} of {tally.examples} "
            "examples are held to the tolerance, and the rest count for agreement only"
        )
    return tally.total(name) if tally.predictions else None


def _further_outputs(module: Module, context: Context) -> Iterator[tuple[InputSet, list[Array]]]:
    """The sets that have no goldens are run a sequence at a time, and their outputs let go."""
    further = dataclasses.replace(module.program, sets=module.program.further, further=())
    progress = Progress(f"{context.journal.label}: further examples")
    sequences = further.sequences
    for count, numbers in enumerate(sequences, 1):
        sets = further.sets[numbers.start : numbers.stop]
        progress.report(Waypoint(sets[0].label, count, len(sequences)))
        part = dataclasses.replace(module, program=dataclasses.replace(further, sets=sets))
        try:
            outputs = run(part, context)
        except StageError as error:
            raise error.within(sets[0].label) from error
        for number, failure in outputs.failures.items():
            with at_stage("run"):
                raise failure.within(sets[number].label)
        yield from zip(sets, outputs.sets, strict=True)


def require_agreement(agreement: Agreement | None, row: Row) -> None:
    """For a case whose outputs are within the tolerance."""
    if row.min_agreement is None:
        return
    with at_stage("compare"):
        if not agreement:
            problem = "min_agreement cannot be checked: not every example has a prediction to count"
            raise StageError(problem, "setup")
        if agreement.score < row.min_agreement:
            what = "the least cosine" if agreement.kind == "embedding" else "agreement"
            raise StageError(
                f"{what} is below min_agreement={row.min_agreement:g}",
                advice=[f"the outputs pass at {row.rule}"],
            )
