"""Reading a function through the bindings: its graph, and what the edits need to know of it."""

import contextlib
from typing import Any

from iree.compiler import ir

from shark.frontends.mlir.interface import parameters_of, port_of
from shark.graph import CannotEdit, Graph, Op, TensorType, Value
from shark.schema.inputs import TYPES
from shark.toolchain.mlir import children, layer_of, name_of, nested, place_names

# These only prepare a value for the operation that uses it, and go wherever that one goes.
_PREPARING = (
    *("torch_c.", "torch.tensor_static_info_cast", "linalg.fill", "util.global.load"),
    *("tensor.from_elements", "flow.tensor.splat"),
)
_CONSTANT_WORDS = {"const", "constant", "Constant", "literal", "empty"}
_SCALAR_TYPES = (ir.IndexType, ir.IntegerType, ir.FloatType)
# Other linalg operations, such as matmul, have a body too, which is implied by their name.
_OPEN_BODIES = ("linalg.generic", "linalg.map", "linalg.reduce")
# With another value for an index, a divisor or a shift, the result may be undefined. Two builds
# would then disagree through no fault of either.
_PARTIAL = (
    *("tensor.extract", "arith.shl", "arith.shr", "arith.divsi", "arith.divui"),
    *("arith.ceildiv", "arith.floordiv", "arith.remsi", "arith.remui"),
)


def find_function(module: Any, name: str) -> Any:
    return ir.SymbolTable(module)[name].operation


def block_of(function: Any) -> Any:
    blocks = function.regions[0].blocks
    if len(blocks) != 1:
        raise CannotEdit("the function has branches")
    return blocks[0]


def is_used(value: Any) -> bool:
    return next(iter(value.uses), None) is not None


def values_of(function: Any) -> dict[Value, Any]:
    found = {(-1, index): each for index, each in enumerate(block_of(function).arguments)}
    for position, op in enumerate(children(function)):
        found |= {(position, index): each for index, each in enumerate(op.results)}
    return found


def graph_of(function: Any, lines: int, kept_arguments: tuple[int, ...]) -> Graph:
    *body, end = children(function)
    ids = {value: key for key, value in values_of(function).items()}
    unwritten: set[Any] = set()  # they hold whatever was in memory, on which builds need not agree
    for op in body:
        moves = op.name.startswith(("tensor.", "flow.tensor."))
        if ".empty" in op.name or (moves and unwritten.intersection(op.operands)):
            unwritten.update(op.results)
    written = [_globals(op, "store") for op in body]
    ops = tuple(_op_of(op, ids, unwritten, written) for op in body)
    shapes = [value.type.shape for value in ids if isinstance(value.type, ir.RankedTensorType)]
    scalars = [key for value, key in ids.items() if isinstance(value.type, _SCALAR_TYPES)]
    return Graph(
        lines=lines,
        arguments=tuple(_tensor_type(each.type) for each in block_of(function).arguments),
        kept_arguments=kept_arguments,
        ops=ops,
        outputs=tuple(ids[value] for value in end.operands),
        sizes=tuple(sorted({size for shape in shapes for size in shape if size > 0}, reverse=True)),
        scalars=tuple((op, result) for op, result in scalars if op >= 0 and ops[op].operands),
        bypassable=len(bypassable(function)),
        parameters=tuple((each.scope, each.key) for each in parameters_of(function.parent)),
    )


def _globals(op: Any, access: str) -> set[str]:
    """Those that an operation loads or stores."""
    names = (f"util.global.{access}", f"ml_program.global_{access}")
    return {str(x.attributes["global"]) for x in (op, *nested(op)) if x.name in names}


def _op_of(op: Any, ids: dict[Any, Value], unwritten: set[Any], written: list[set[str]]) -> Op:
    """`written` has the globals that each operation of the function stores."""
    read = _globals(op, "load")
    needs = tuple(index for index, names in enumerate(written) if read & names) if read else ()
    name, whole = name_of(op), [op, *nested(op)]
    results = tuple(None if x in unwritten else _tensor_type(x.type) for x in op.results)
    if results:
        tensors = any("tensor" in str(result.type).partition("<")[0] for result in op.results)
        prepares = name.startswith(_PREPARING) or _CONSTANT_WORDS.intersection(name.split("."))
        computes = tensors and not prepares
    else:
        computes = "assert" in name or "store" in name
    stored = name == "util.global.load" or bool(stored_numbers(op))
    return Op(
        name=name,
        operands=tuple(dict.fromkeys(ids[x] for each in whole for x in each.operands if x in ids)),
        results=results,
        computes=computes,
        weight=stored and not needs and bool(results[0] and not results[0].may_be_shape),
        places=place_names(whole),
        layer=layer_of(op),
        needs=needs,
    )


def _tensor_type(kind: Any) -> TensorType | None:
    port = port_of("", kind)
    element = port.element.replace("si", "i")
    if port.dims is None or element not in TYPES or "index" in str(kind):
        return None
    return TensorType(element, port.dims)


def stored_numbers(op: Any) -> str:
    """For a constant whose elements differ, the attribute that holds them."""
    if len(op.operands) or len(op.results) != 1:
        return ""
    for name in op.attributes:
        numbers = op.attributes[name]
        if isinstance(numbers, ir.DenseElementsAttr):
            return "" if numbers.is_splat else str(name)
        with contextlib.suppress(ValueError):  # a resource is given its class only if asked
            ir.DenseResourceElementsAttr(numbers)
            return str(name)
    return ""


def bypassable(function: Any) -> list[Any]:
    """The scalar operations in the bodies of loops that can be left out."""
    inner = [
        op
        for outer in children(function)
        for op in nested(outer)
        if op.parent.name in _OPEN_BODIES or not op.parent.name.startswith("linalg.")
    ]
    needed: set[Any] = set()
    for op in reversed(inner):
        if op.name.startswith("arith.fpto") or needed.intersection(op.results):
            needed.update(op.operands)
        elif op.name.startswith(_PARTIAL):
            needed.update(list(op.operands)[1:])
    return [
        op
        for op in inner
        if op.name.startswith(("arith.", "math.", "cf.assert"))
        and len(op.results) <= 1
        and not needed.intersection(op.results)
        and (not len(op.results) or stand_in(op) is not None)
    ]


def stand_in(op: Any) -> Any:
    """An earlier value of the result's type: an operand if possible, and a constant last."""
    earlier = [each for each in op.block.arguments if is_used(each)]
    for other in op.block.operations:
        if other.operation == op:
            break
        earlier += other.results
    fitting = [x for x in (*op.operands, *reversed(earlier)) if x.type == op.result.type]
    return min(fitting, key=is_constant, default=None)


def is_constant(value: Any) -> bool:
    return isinstance(value, ir.OpResult) and value.owner.operation.name == "arith.constant"
