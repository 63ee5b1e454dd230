"""Edits of a function's own steps: cutting, skipping, and turning weights into splats."""

from collections.abc import Sequence
from typing import Any

from iree.compiler import ir

from shark.diagnose.reduce.edits import Inapplicable
from shark.diagnose.reduce.edits.reading import stored_numbers
from shark.diagnose.reduce.edits.walking import block_of, erase_unused, is_used, retype, set_outputs
from shark.frontends.mlir.interface import port_of
from shark.toolchain.slicing import values_of

Values = Sequence[Sequence[int]]


def cut(function: Any, steps: Sequence[int], sources: Values, outputs: Values) -> None:
    """Keep only `steps`, as a function from `sources` to `outputs`."""
    block = block_of(function)
    values, old, (*body, _) = values_of(block), len(block.arguments), block.operations
    set_outputs(function, [values[step, result] for step, result in outputs])
    for step, result in sources:
        source = values[step, result]
        source.replace_all_uses_with(block.add_argument(source.type, ir.Location.unknown()))
    for index in sorted(set(range(len(body))) - set(steps), reverse=True):
        body[index].erase()
    for index in reversed(range(old)):
        block.erase_argument(index)
    retype(function)


def skip(function: Any, step: int) -> None:
    """Give a step's users one of its operands instead. Not an integer, which may be an index."""
    body = [op.operation for op in block_of(function).operations]
    op = body[step]
    alike = [x for x in op.operands if len(op.results) == 1 and x.type == op.results[0].type]
    if op.name.startswith("linalg.") and alike and alike[-1] == op.operands[-1]:
        alike.pop()  # its `outs`, which may be unwritten
    if not alike or not port_of("", alike[0].type).element.startswith(("f", "bf")):
        raise Inapplicable("no operand can stand for the result")
    op.result.replace_all_uses_with(alike[0])
    erase_unused(body)


def drop_unused_arguments(function: Any) -> tuple[int, ...]:
    """Returns the positions that the others had."""
    block = block_of(function)
    used = [is_used(argument) for argument in block.arguments]
    for index in reversed(range(len(used))):
        if not used[index]:
            block.erase_argument(index)
    retype(function)
    return tuple(index for index, kept in enumerate(used) if kept)


def splat(function: Any, steps: Sequence[int]) -> None:
    """Give each of these weights one value throughout."""
    body = [op.operation for op in block_of(function).operations]
    for op in (body[index] for index in steps):
        if name := stored_numbers(op):
            numbers = op.attributes[name]
            op.attributes[name] = _splat(numbers.type, numbers)
            continue
        constant = ir.Operation.create(
            "arith.constant",
            [op.result.type],
            attributes={"value": _splat(op.result.type, None)},
            loc=op.location,
            ip=ir.InsertionPoint(op),
        )
        op.result.replace_all_uses_with(constant.result)
        op.erase()


def _splat(kind: Any, numbers: Any) -> Any:
    element = kind.element_type
    if isinstance(element, ir.FloatType):  # not 0 or 1, which the compiler would fold away
        return ir.DenseElementsAttr.get_splat(kind, ir.FloatAttr.get(element, 0.5))
    if not isinstance(element, ir.IntegerType):
        raise Inapplicable(f"there is no splat of {element}")
    # Integers may be indices or shifts, for which one of their own values is safest.
    value = int(numbers[0]) if isinstance(numbers, ir.DenseIntElementsAttr) else 1
    return ir.DenseElementsAttr.get_splat(kind, ir.IntegerAttr.get(element, value))
