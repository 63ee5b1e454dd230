"""The variants of operations that a program has: each name, with its types and attributes.

Sizes would make every model differ, so a number counts only as 0, 1, n (any other above zero)
or -n, and a list only by which of those it holds.
"""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from iree.compiler import ir

from shark.toolchain.mlir import name_of, nested, parsed
from shark.toolchain.operators import is_structure

_NOT_SETTINGS = re.compile(r"name|.*\bvalues?|operandSegmentSizes|callee|error_message")
_NUMBER = re.compile(r"(?<![\w.])-?\d+(\.\d*)?([eE][-+]?\d+)?(?![\w.])")
_LIST = re.compile(r"\[([^\[\]()]*)\]")
_TENSOR = re.compile(r"!torch\.vtensor<\[.*\],(.+)>|tensor<(?:[\d?]+x)*(.+)>")


@dataclass(frozen=True, order=True)
class Variant:
    name: str
    details: str

    def __str__(self) -> str:
        return f"{self.name}{self.details}"


def variants_in(path: Path) -> set[Variant]:
    with parsed(path) as module:
        return {_variant(op) for op in nested(module) if not is_structure(name_of(op))}


def _variant(op: Any) -> Variant:
    settings = (name for name in op.attributes if not _NOT_SETTINGS.fullmatch(name))
    attributes = [f"{x.rpartition('.')[2]}={_without_sizes(op.attributes[x])}" for x in settings]
    given = ", ".join([*map(_operand, op.operands), *attributes])
    return Variant(name_of(op), f"({given}) -> {', '.join(map(_element_type, op.results))}")


def _operand(value: Any) -> str:
    """In the torch dialect an attribute is an operand: a constant, or a list of them."""
    maker = value.owner.name if isinstance(value, ir.OpResult) else ""
    if maker == "torch.prim.ListConstruct":
        return f"[{' '.join(sorted(set(map(_operand, value.owner.operands))))}]"
    if maker.startswith("torch.constant.") and "value" in value.owner.attributes:
        return _without_sizes(value.owner.attributes["value"])
    return _element_type(value)


def _element_type(value: Any) -> str:
    text = str(value.type)
    tensor = _TENSOR.fullmatch(text)
    return (tensor[1] or tensor[2]) if tensor else text.removeprefix("!torch.")


def _without_sizes(attribute: Any) -> str:
    text = re.sub(r" : [\w<>?]+", "", str(attribute))  # the type of a number
    text = re.sub(r"array<\w+:? ?(.*)>", r"[\1]", text)
    text = _NUMBER.sub(lambda number: _kind_of(float(number[0])), text)
    return _LIST.sub(lambda found: f"[{' '.join(sorted(set(found[1].split(', '))))}]", text)


def _kind_of(number: float) -> str:
    if number in (0, 1):
        return str(int(number))
    return "n" if number > 0 else "-n"
