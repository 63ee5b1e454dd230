"""The calls of a program that may cost more than its timed one: each function's largest."""

import dataclasses
import math
from pathlib import Path

import numpy as np

from shark.schema import tensors
from shark.schema.entry import InputSet, Program, Signature, Tensor
from shark.toolchain.module import Module


def further_sets(module: Module, every_function: bool, scratch: Path) -> list[InputSet]:
    """Those that differ from the timed set. In generation, every token's call is alike."""
    program, first = module.program, module.program.timed_set
    found = []
    for function, sets in () if program.carried else program.functions.items():
        is_timed = function == program.function_of(first)
        usable = [each for each in sets if each.ring != "extreme"]
        if not usable or not (is_timed or every_function):
            continue
        ends = _upper_ends(program, function, usable)
        largest = _grown(max(usable, key=_count_values), ends, module, scratch)
        if not is_timed or _count_values(largest) > _count_values(first):
            found.append(largest)
    return found


def describe(each: InputSet, program: Program) -> str:
    """Such as `batch=8 seq=160`. Empty for a program with one function and one size."""
    words = [program.function_of(each)] if len(program.functions) > 1 else []
    if program.sizes > 1 and not program.carried:
        named = [f"{name}={size}" for name, size in _sizes(each, program).items()]
        words += named or [tensors.describe(x.type, x.shape) for x in each.inputs]
    return " ".join(words)


def _count_values(each: InputSet) -> int:
    return sum(math.prod(tensor.shape) for tensor in each.inputs)


def _signature(program: Program, function: str) -> Signature:
    return program.signatures.get(function, Signature())


def _sizes(each: InputSet, program: Program) -> dict[str, int]:
    """By the names of the dimensions, if they have any."""
    dims = _signature(program, program.function_of(each)).dims
    return {
        name: size
        for names, tensor in zip(dims, each.inputs, strict=False)
        for name, size in zip(names, tensor.shape, strict=True)
        if isinstance(name, str)
    }


def _upper_ends(program: Program, function: str, sets: list[InputSet]) -> dict[str, int]:
    """Those that some set reaches. Empty if the dimensions depend on one another."""
    signature = _signature(program, function)
    if signature.formulas or signature.conditions:
        return {}
    sizes = [_sizes(each, program).items() for each in sets]
    ends = {(name, high) for name, (_, high) in signature.ranges.items()}
    return dict(size for each in sizes for size in each if size in ends)


def _grown(each: InputSet, ends: dict[str, int], module: Module, scratch: Path) -> InputSet:
    """The checked sets reach each end on its own. This repeats values to reach all at once."""
    program = module.program
    if ends.items() <= _sizes(each, program).items() or not _count_values(each):
        return each
    function, inputs = program.function_of(each), list[Tensor]()
    for names, tensor in zip(_signature(program, function).dims, each.inputs, strict=True):
        pairs = zip(names, tensor.shape, strict=True)
        padding = [(0, ends.get(str(name), size) - size) for name, size in pairs]
        array = tensors.load(module.entry.path, tensor)
        grown = np.pad(array, padding, mode="wrap") if padding else array
        file = scratch / f"largest{list(program.functions).index(function)}_{len(inputs)}.bin"
        saved = tensors.save(scratch, file.name, tensor.name, grown)
        inputs.append(dataclasses.replace(saved, file=str(file)))
    return dataclasses.replace(each, inputs=tuple(inputs))
