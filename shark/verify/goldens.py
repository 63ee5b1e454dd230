"""What an input set's outputs are held to, and the proof that a wrong answer would fail."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from shark.errors import StageError
from shark.schema import tensors
from shark.schema.entry import Entry, InputSet, Program
from shark.schema.row import Row
from shark.schema.tensors import Array
from shark.verify import allowance, auto_tolerance, gradients
from shark.verify.compare import Expected, accepts


def load(entry: Entry, program: Program, each: InputSet, row: Row) -> list[Expected]:
    """For the outputs that the row compares."""
    # A plain entry's arrays may all be parts of its first output.
    count = None if entry.manifest.plain else row.judged_outputs
    positions = each.positions[:count]
    typical = [x for x in program.sets if x.ring == "typical" and x.function == each.function]
    typical = typical or [each]  # a program that was cut down to one edge set
    if row.atol == "auto" and each.ring == "typical" and not each.references:
        raise StageError("atol=auto needs a wider reference, which this entry lacks", "setup")
    return [_expected(entry, each, index, typical, row) for index in range(len(positions))]


def _expected(
    entry: Entry, each: InputSet, index: int, typical: Sequence[InputSet], row: Row
) -> Expected:
    golden, position = each.goldens[index], each.positions[index]
    scale = gradients.scale_of(golden, each, typical)
    held = gradients.scaled_row(row, scale)
    if row.atol == "auto" and each.references:
        found = auto_tolerance.expected(entry.path, each, index, typical, row.tolerance)
    else:
        found = Expected(
            name=golden.name,
            golden=tensors.load(entry.path, golden),
            tolerance=held.tolerance,
            position=position,
            output_type=golden.output_type,
            file=golden.file,
            allowance=allowance.for_output(held, each, index, typical, entry.manifest.quantised),
        )
    found = gradients.scaled(found, golden, row, scale)
    if each.rounding and each.rounding[index].any_answer:
        found = dataclasses.replace(found, any_answer=True)
    if ranking := next((x for x in each.rankings if x.output == position), None):
        keys = tensors.load(entry.path, ranking.keys)
        return dataclasses.replace(found, keys=keys, keys_file=ranking.keys.file, axis=ranking.axis)
    return found


Sets = Sequence[Sequence[Expected]]  # of one function


def weaknesses(sets: Sets, each_set: bool = True) -> Iterator[str]:
    """The ways to pass without work.

    Unless `each_set`, one set may be blank, or much like another, while some set is not.
    """
    for outputs in _by_output(sets):
        # An output that is exactly zero has zeros for its right answer.
        if all(map(_zeros_pass, outputs)) and (largest := max(_largest(x.golden) for x in outputs)):
            yield f'all zeros would pass for "{outputs[0].name}", which reaches {largest:.2g}'
    blank = [number for number, each in enumerate(sets) if all(map(_zeros_pass, each))]
    if blank and (each_set or len(blank) == len(sets)):
        yield f"all zeros would pass for input set {blank[0]}"
    for one, given in enumerate(sets):
        others = [number for number in range(len(sets)) if number != one]
        alike = [number for number in others if _passes_for(given, sets[number])]
        if alike and (each_set or alike == others):
            yield f"the output for input set {one} would pass for set {alike[0]}"


def idle_outputs(sets: Sets) -> list[str]:
    """The outputs for which one constant answer would pass on every input set."""
    return [
        first.name
        for first, *others in _by_output(sets)
        if others and all(_passes_for([first], [other]) for other in others)
        if not first.is_gradient or first.golden.any()  # as that of a softmax's key bias is zero
    ]


def _by_output(sets: Sets) -> list[list[Expected]]:
    found: dict[int, list[Expected]] = {}
    for each in itertools.chain(*sets):
        found.setdefault(each.position, []).append(each)
    return list(found.values())


def _passes_for(given: Sequence[Expected], wanted: Sequence[Expected]) -> bool:
    answers = {each.position: each.golden for each in given}
    return all(
        x.position in answers and accepts(answers[x.position], x.golden, x.tolerance)
        for x in wanted
    )


def _zeros_pass(expected: Expected) -> bool:
    golden = expected.golden
    # Unlike np.zeros_like, this takes no memory until it is written.
    return accepts(np.zeros(golden.shape, golden.dtype), golden, expected.tolerance)


def _largest(array: Array) -> float:
    return max((float(np.abs(block).max()) for (block,) in tensors.blocks(array)), default=0)
