"""Leaving out scalar operations, from the bodies of loops such as linalg.generic."""

import re
from collections.abc import Sequence
from typing import Any

from shark.diagnose.reduce.edits.walking import (
    block_of,
    erase_unused,
    is_used,
    nested,
    producer,
)

_OPEN = ("linalg.generic", "linalg.map", "linalg.reduce")
_SCALAR = ("arith.", "math.", "cf.assert")
# With another value for an index, a divisor or a shift, the result may be undefined. Two builds
# would then disagree through no fault of either.
_PARTIAL = re.compile(r"tensor\.extract|arith\.(sh[lr]|(ceil|floor)?div[su]i|rem[su]i)")
_ROUNDS_TO_INTEGER = re.compile(r"arith\.fpto[su]i")


def bypassable(function: Any) -> list[Any]:
    inner = [op for step in block_of(function).operations for op in nested(step.operation)]
    # A named operation, such as linalg.matmul, has a body too, which is implied by its name.
    inner = [x for x in inner if x.parent.name in _OPEN or not x.parent.name.startswith("linalg.")]
    needed: set[Any] = set()
    for op in reversed(inner):
        if _ROUNDS_TO_INTEGER.match(op.name) or any(result in needed for result in op.results):
            needed.update(op.operands)
        elif _PARTIAL.match(op.name):
            needed.update(list(op.operands)[1:])
    return [
        op
        for op in inner
        if op.name.startswith(_SCALAR)
        and len(op.results) <= 1
        and not any(result in needed for result in op.results)
        and (not len(op.results) or _stand_in(op) is not None)
    ]


def bypass(function: Any, chosen: Sequence[int]) -> None:
    """`chosen` are positions in the list that `bypassable` gives."""
    ops = bypassable(function)
    for op in (ops[index] for index in sorted(chosen, reverse=True)):
        if len(op.results):
            op.result.replace_all_uses_with(_stand_in(op))
        op.erase()
    steps = [step.operation for step in block_of(function).operations]
    erase_unused([op for step in steps for op in nested(step) if not len(op.regions)])
    erase_unused(steps)


def _stand_in(op: Any) -> Any:
    """An earlier value of the result's type: an operand if possible, and a constant last."""
    earlier = [each for each in op.block.arguments if is_used(each)]
    for other in op.block.operations:
        if other.operation == op:
            break
        earlier += other.results
    fitting = [x for x in (*op.operands, *reversed(earlier)) if x.type == op.result.type]
    return min(fitting, key=_is_constant, default=None)


def _is_constant(value: Any) -> bool:
    op = producer(value)
    return op is not None and op.name == "arith.constant"
