"""From a function to its outline."""

import re
from typing import Any

from iree.compiler import ir

from shark.diagnose.reduce.edits.bodies import bypassable
from shark.diagnose.reduce.edits.walking import block_of, nested
from shark.diagnose.reduce.outline import Form, Outline, Step, Value, places_in
from shark.frontends.mlir.interface import parameters_of, port_of
from shark.schema.inputs import TYPES
from shark.toolchain.dispatches import layers_in
from shark.toolchain.slicing import uses_of, values_of

# They only prepare a value for the step that uses it, and go wherever that step goes.
_PREPARING = re.compile(
    r"torch_c\.|linalg\.fill|util\.global\.load|tensor\.from_elements|flow\.tensor\.splat"
    r"|.*\.(const|constant|literal|empty)(\.|$)|onnx\.Constant$"
)
_EFFECTS = re.compile(r"assert|store")
_NUMBERS = (ir.IndexType, ir.IntegerType, ir.FloatType)


def outline_of(function: Any, text: str) -> Outline:
    block = block_of(function)
    *body, end = (op.operation for op in block.operations)
    ids = {value: key for key, value in values_of(block).items()}
    unwritten: set[Any] = set()
    steps = []
    for op in body:
        if _leaves_unwritten(op, unwritten):
            unwritten.update(op.results)
        steps.append(_step(op, ids, unwritten))
    forms = [_form(value.type) for value in end.operands]
    return Outline(
        lines=text.count("\n"),
        output_types=tuple(form.element if form else "f32" for form in forms),
        arguments=tuple(_form(argument.type) for argument in block.arguments),
        steps=tuple(steps),
        outputs=tuple(ids[value] for value in end.operands),
        sizes=static_sizes(function),
        numbers=tuple(
            key
            for value, key in ids.items()
            if key[0] >= 0 and steps[key[0]].operands and isinstance(value.type, _NUMBERS)
        ),
        bypassable=len(bypassable(function)),
        parameters=tuple((each.scope, each.key) for each in parameters_of(function.parent)),
    )


def static_sizes(function: Any) -> tuple[int, ...]:
    """Of its built-in tensors, from the largest down."""
    values = values_of(block_of(function)).values()
    kinds = [value.type for value in values if isinstance(value.type, ir.RankedTensorType)]
    return tuple(sorted({size for kind in kinds for size in kind.shape if size > 0}, reverse=True))


def stored_numbers(op: Any) -> str:
    """For a constant whose elements differ, the attribute that holds them."""
    if len(op.operands) or len(op.results) != 1:
        return ""
    for name in op.attributes:
        numbers = op.attributes[name]
        if isinstance(numbers, ir.DenseElementsAttr):
            return "" if numbers.is_splat else str(name)
        if str(numbers).startswith("dense_resource<"):  # the bindings do not give it its class
            return str(name)
    return ""


def _step(op: Any, ids: dict[Any, Value], unwritten: set[Any]) -> Step:
    name = op.attributes["name"].value if op.name == "torch.operator" else op.name
    forms = [_form(result.type) for result in op.results]
    if len(op.results):
        tensors = any("tensor" in str(result.type).partition("<")[0] for result in op.results)
        working = tensors and not _PREPARING.match(name)
    else:
        working = bool(_EFFECTS.search(name))
    stored = op.name == "util.global.load" or bool(stored_numbers(op))
    location = str(op.location)
    return Step(
        name=name,
        operands=tuple(dict.fromkeys(ids[each] for each in uses_of(op) if each in ids)),
        results=tuple(
            None if result in unwritten else form
            for result, form in zip(op.results, forms, strict=True)
        ),
        working=working,
        weight=stored and bool(forms[0] and not forms[0].may_be_shape),
        places=tuple(
            dict.fromkeys(x for each in (op, *nested(op)) for x in places_in(str(each.location)))
        ),
        layer=next(iter(layers_in(location)), ""),
    )


def _leaves_unwritten(op: Any, unwritten: set[Any]) -> bool:
    """Such a tensor holds whatever was in memory, on which two builds need not agree."""
    if ".empty" in op.name:
        return True
    moves = op.name.startswith(("tensor.", "flow.tensor."))
    return moves and any(operand in unwritten for operand in op.operands)


def _form(kind: Any) -> Form | None:
    port = port_of("", kind)
    element = port.element.replace("si", "i")
    if port.dims is None or element not in TYPES or "index" in str(kind):
        return None
    return Form(element, port.dims)
