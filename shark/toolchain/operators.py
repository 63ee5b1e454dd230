"""The operators of a program, read from the linalg form that every framework is lowered to."""

import collections
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from iree.compiler import ir
from iree.compiler.dialects import linalg

from shark.toolchain.mlir import children, layer_of, layers_of, name_of, nested, parsed

# These name data, or view it, and do no work.
_FREE = (
    *("hal.", "util.", "func.", "iree_tensor_ext.", "flow.tensor.reshape", "flow.tensor.tie_shape"),
    *("tensor.empty", "tensor.expand_shape", "tensor.collapse_shape", "tensor.reshape"),
    *("tensor.cast", "tensor.bitcast"),
)
_STRUCTURE = ("builtin.", "func.", "util.", "torch.constant.", "torch.prim.", "torch_c.")
_WEIGHTS = ("util.global.load", "arith.constant", "flow.tensor.constant")
_BINDINGS = ("iree_tensor_ext.dispatch.tensor.load", "iree_tensor_ext.dispatch.tensor.store")

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Operator:
    """What a cost rule is given. A size that is not known at compile time is -1."""

    name: str  # such as linalg.conv_2d_nchw_fchw
    layer: str
    inputs: tuple[Shape, ...]
    outputs: tuple[Shape, ...]
    loops: Shape | None  # the extent of each loop, for an operator that is a nest of them
    body: tuple[str, ...]  # the scalar operations of one iteration
    weights: Mapping[str, int]  # the bytes of each weight that it reads
    activation_bytes: int  # read and written


@dataclass(frozen=True)
class Listing:
    operators: list[Operator]
    bound_bytes: int  # for a dispatch: what it reads from its buffers and writes to them


def read(path: Path) -> Listing:
    """Work on weights alone is left out: IREE does it once, when the module is loaded."""
    operators, bound = [], 0
    constant: dict[Any, dict[str, int]] = {}  # value -> the weights that it is made from
    with parsed(path) as module:
        for index, op in enumerate(_tensor_operations(module)):
            reads = _reads(op)
            results = [each for each in op.results if _is_tensor(each)]
            weights = {k: v for each in reads for k, v in constant.get(each, {}).items()}
            if op.name in _BINDINGS:
                bound += sum(map(_bytes, results or reads))
            elif op.name in _WEIGHTS:
                name = str(op.attributes["global"]) if "global" in op.attributes else str(index)
                constant[results[0]] = {} if _is_splat(op) else {name: _bytes(results[0])}
            elif all(x in constant for x in reads) and not op.name.startswith("hal."):
                constant |= dict.fromkeys(results, weights)
            elif not op.name.startswith(_FREE):
                moved = sum(_bytes(each) for each in (*reads, *results) if each not in constant)
                operator = Operator(
                    name=op.name,
                    layer=layer_of(op),
                    inputs=tuple(map(_shape, reads)),
                    outputs=tuple(map(_shape, results)),
                    loops=_loops(op),
                    body=tuple(inner.name for inner in nested(op)),
                    weights=weights,
                    activation_bytes=moved,
                )
                operators.append(operator)
    return Listing(operators, bound)


def names_in(path: Path) -> set[str]:
    """The kinds of operation in a program as it was imported, without those that only hold it."""
    with parsed(path) as module:
        names = {name_of(op) for op in nested(module)}
    return {name for name in names if not is_structure(name)}


def is_structure(name: str) -> bool:
    return name.startswith(_STRUCTURE)


def names_if_readable(path: Path) -> set[str]:
    """Another build of IREE may write MLIR that the installed bindings cannot read.

    Then these are all the words of the file that could name an operation.
    """
    try:
        return names_in(path)
    except ir.MLIRError:
        return {word.decode() for word in re.findall(rb"[a-z_]+\.[\w.]+", path.read_bytes())}


def call_sites(scheduled: Path) -> dict[str, list[tuple[str, ...]]]:
    """For each dispatch of a program in its stream form, the layers of each of its calls.

    IREE merges identical dispatches, which keep the first's layer. Calls at load are left out.
    """
    sites = collections.defaultdict(list)
    with parsed(scheduled) as module:
        functions = (op for op in children(module) if op.name != "util.initializer")
        for op in (op for function in functions for op in nested(function)):
            if op.name == "stream.cmd.dispatch":
                name = ir.SymbolRefAttr(op.attributes["entry_points"][0]).value[-1]
                sites[name].append(layers_of(op))
    return dict(sites)


def _tensor_operations(parent: Any) -> Iterator[Any]:
    """In order. A loop or a branch is one operation: how often its body runs is not known."""
    for op in children(parent):
        if op.name in _BINDINGS or any(map(_is_tensor, op.results)):
            yield op
        else:
            yield from _tensor_operations(op)


def _reads(op: Any) -> list[Any]:
    """Its tensor operands, and the tensors that its body indexes, as an embedding's does."""
    own = {each for inner in nested(op) for each in inner.results}
    indexed = [x for inner in nested(op) for x in inner.operands if x not in own]
    return [each for each in (*op.operands, *dict.fromkeys(indexed)) if _is_tensor(each)]


def _loops(op: Any) -> Shape | None:
    if not op.name.startswith("linalg.") or not (maps := linalg.get_indexing_maps(op)):
        return None
    extents: dict[int, int] = collections.defaultdict(lambda: -1)
    for attribute, operand in zip(maps, op.operands, strict=True):
        shape = _shape(operand) if _is_tensor(operand) else ()
        for expression, size in zip(attribute.value.results, shape, strict=True):
            if isinstance(expression, ir.AffineDimExpr) and size >= 0:
                extents[expression.position] = size
    return tuple(extents[loop] for loop in range(maps[0].value.n_dims))


def _is_tensor(value: Any) -> bool:
    return isinstance(value.type, ir.RankedTensorType)


def _is_splat(op: Any) -> bool:
    return "value" in op.attributes and getattr(op.attributes["value"], "is_splat", False)


def _shape(value: Any) -> Shape:
    return tuple(max(size, -1) for size in value.type.shape)


def _bytes(value: Any) -> int:
    parts, element = 1, value.type.element_type
    if isinstance(element, ir.ComplexType):
        parts, element = 2, element.element_type
    size = parts * max(1, getattr(element, "width", 64) // 8)
    return int(size * math.prod(max(extent, 0) for extent in _shape(value)))
