"""A program's dataflow, and smaller programs cut out of it. Any input dialect will do."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from iree.compiler import ir

from shark.schema.entry import SCOPE
from shark.toolchain.dispatches import layers_in

# A value is (the position of its operation in the function, which result). An argument's
# position is -1.
Value = tuple[int, int]
_TENSOR = re.compile(r"!torch\.vtensor<\[([\d?,]*)\],(\w+)>|tensor<((?:[\d?]+x)*)(\w+)>")


@dataclass(frozen=True)
class Node:
    layer: str
    operands: tuple[Value, ...]
    results: tuple[str, ...]  # their types


@dataclass(frozen=True)
class Graph:
    nodes: list[Node]
    outputs: tuple[Value, ...]
    arguments: tuple[str, ...] = ()  # their types

    def type_of(self, value: Value) -> str:
        return (self.arguments if value[0] < 0 else self.nodes[value[0]].results)[value[1]]

    def upstream(
        self, values: Sequence[Value], stops: Collection[Value]
    ) -> tuple[set[int], list[Value]]:
        """The nodes that make some values, and the stops and arguments that those start from."""
        nodes, sources, todo = set(), set(), list(values)
        while todo:
            value = todo.pop()
            if value[0] < 0 or (value in stops and value not in values):
                sources.add(value)
            elif value[0] not in nodes:
                nodes.add(value[0])
                todo += self.nodes[value[0]].operands
        return nodes, sorted(sources)

    def varying(self) -> set[int]:
        """The nodes that depend on an argument, and -1. The others are weights and constants."""
        found = {-1}
        for position, node in enumerate(self.nodes):
            if any(source in found for source, _ in node.operands):
                found.add(position)
        return found

    def feeders(self) -> dict[str, str]:
        """Each layer in order, with the last other layer to make an input of its first node."""
        found: dict[str, str] = {}
        for position in sorted(varying := self.varying() - {-1}):
            node = self.nodes[position]
            last = max((x for x, _ in node.operands if x in varying), default=None)
            found.setdefault(node.layer, "" if last is None else self.nodes[last].layer)
        return found


def tensor_of(kind: str) -> tuple[str, list[str]] | None:
    """The element type, without its sign, and the sizes of an MLIR type that is a tensor's."""
    if not (match := _TENSOR.fullmatch(kind)):
        return None
    return (match[2] or match[4]).lstrip("su"), re.findall(r"[\d?]+", match[1] or match[3] or "")


def fits(kind: str, element: str, shape: Sequence[int]) -> bool:
    """Whether a tensor could be a value of this MLIR type."""
    if not (tensor := tensor_of(kind)):
        return False
    same, dims = tensor[0] == element.lstrip("u"), tensor[1]
    return (
        same
        and len(dims) == len(shape)
        and all(x in ("?", str(n)) for x, n in zip(dims, shape, strict=True))
    )


def read_graph(path: Path, function: str) -> Graph:
    with ir.Context():
        module = ir.Module.parse(path.read_text(encoding="utf-8"))
        block = find_function(module, function).regions[0].blocks[0]
        *body, end = block.operations
        ids = {value: key for key, value in values_of(block).items()}
        nodes = [
            Node(
                next(iter(layers_in(str(op.location))), ""),
                tuple(ids[each] for each in uses_of(op) if each in ids),
                tuple(str(result.type) for result in op.results),
            )
            for op in body
        ]
        arguments = tuple(str(each.type) for each in block.arguments)
        return Graph(nodes, tuple(ids[each] for each in end.operands), arguments)


def write_slice(
    path: Path,
    function: str,
    nodes: Collection[int],
    sources: Sequence[Value],
    results: Sequence[Value],
    shapes: Mapping[Value, Sequence[int]],
    target: Path,
) -> list[str]:
    """A function of `nodes` alone, from `sources` to `results`. Returns the weights that it reads.

    `shapes` fixes the sizes of those sources that the exporter left open.
    """
    with ir.Context(), ir.Location.unknown():
        module = ir.Module.parse(path.read_text(encoding="utf-8"))
        main = find_function(module, function)
        block = main.regions[0].blocks[0]
        values, old, (*body, end) = values_of(block), len(block.arguments), block.operations
        ir.Operation.create(
            "func.return", operands=[values[x] for x in results], ip=ir.InsertionPoint(end)
        )
        end.erase()
        for source in sources:
            values[source].replace_all_uses_with(
                _argument(block, values[source].type, shapes.get(source))
            )
        for index in reversed(range(len(body))):
            if index not in nodes:
                body[index].erase()
        for index in reversed(range(old)):
            block.erase_argument(index)
        returned = [each.type for each in block.operations[len(block.operations) - 1].operands]
        kind = ir.FunctionType.get([each.type for each in block.arguments], returned)
        main.attributes["function_type"] = ir.TypeAttr.get(kind)
        for name in ("arg_attrs", "res_attrs", "tf.entry_function"):
            if name in main.attributes:
                del main.attributes[name]
        used = {
            op.attributes["global"].value for op in block.operations if "global" in op.attributes
        }
        for op in list(module.body.operations):
            if op.operation.name == "util.global" and op.attributes["sym_name"].value not in used:
                op.erase()
        text = module.operation.get_asm(enable_debug_info=True)
    target.write_text(text, encoding="utf-8")
    return re.findall(rf'parameter\.named<"{SCOPE}"::"([^"]+)">', text)


def _argument(block: Any, kind: Any, shape: Sequence[int] | None) -> Any:
    fixed = kind if shape is None else ir.Type.parse(re.sub(r"\[.*\]", str(list(shape)), str(kind)))
    argument = block.add_argument(fixed, ir.Location.unknown())
    if fixed == kind:
        return argument
    start = ir.InsertionPoint.at_block_begin(block)
    return ir.Operation.create("torch.tensor_static_info_cast", [kind], [argument], ip=start).result


def find_function(module: Any, function: str) -> Any:
    named = (op for op in module.body.operations if "sym_name" in op.attributes)
    return next(op for op in named if op.attributes["sym_name"].value == function).operation


def values_of(block: Any) -> dict[Value, Any]:
    found = {(-1, index): each for index, each in enumerate(block.arguments)}
    for position, op in enumerate(block.operations):
        found |= {(position, index): each for index, each in enumerate(op.results)}
    return found


def uses_of(op: Any) -> Iterator[Any]:
    yield from op.operands
    for inner in (x for region in op.regions for block in region.blocks for x in block):
        yield from uses_of(inner)
