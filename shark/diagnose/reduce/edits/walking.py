"""Getting about in a function, and the small changes that several edits share."""

from collections.abc import Sequence
from typing import Any

from iree.compiler import ir, passmanager

from shark.diagnose.reduce.edits import Inapplicable

# They describe the function's old arguments and results.
_OF_THE_SIGNATURE = ("arg_attrs", "res_attrs", "tied_operands", "tf.entry_function")


def block_of(function: Any) -> Any:
    blocks = function.regions[0].blocks
    if len(blocks) != 1:
        raise Inapplicable("the function has branches")
    return blocks[0]


def nested(op: Any) -> list[Any]:
    """Every operation inside this one, in the order of the text."""
    found = []
    for inner in (x.operation for region in op.regions for block in region.blocks for x in block):
        found += [inner, *nested(inner)]
    return found


def producer(value: Any) -> Any:
    return value.owner.operation if isinstance(value, ir.OpResult) else None


def is_used(value: Any) -> bool:
    return next(iter(value.uses), None) is not None


def erase_unused(ops: Sequence[Any]) -> None:
    """Those of them that have results, and that nothing reads."""
    for op in reversed(ops):
        if len(op.results) and not any(map(is_used, op.results)):
            op.erase()


def set_outputs(function: Any, outputs: Sequence[Any]) -> None:
    *_, end = block_of(function).operations
    ir.Operation.create(end.operation.name, operands=list(outputs), ip=ir.InsertionPoint(end))
    end.erase()


def retype(function: Any) -> None:
    """Make the function's type that of its block."""
    block = block_of(function)
    *_, end = block.operations
    kind = ir.FunctionType.get([x.type for x in block.arguments], [x.type for x in end.operands])
    function.attributes["function_type"] = ir.TypeAttr.get(kind)
    for name in _OF_THE_SIGNATURE:
        if name in function.attributes:
            del function.attributes[name]


def run_passes(function: Any, passes: str) -> None:
    """On the whole module, which must be valid."""
    function.parent.verify()
    passmanager.PassManager.parse(f"builtin.module({passes})").run(function.parent)
