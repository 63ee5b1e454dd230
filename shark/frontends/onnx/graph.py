"""Reading an ONNX graph."""

from collections.abc import Iterable, Iterator
from typing import Any

_RANDOM = ("Bernoulli", "Multinomial", "RandomNormal", "RandomUniform")


def all_nodes(nodes: Iterable[Any]) -> Iterator[Any]:
    """These nodes, and those in their branches and loop bodies."""
    for node in nodes:
        yield node
        for each in node.attribute:
            if each.HasField("g"):
                yield from all_nodes(each.g.node)


def random_operators(proto: Any) -> list[str]:
    nodes = all_nodes(node for body in (proto.graph, *proto.functions) for node in body.node)
    return sorted(
        {
            node.op_type
            for node in nodes
            if node.op_type.removesuffix("Like") in _RANDOM
            or (node.op_type == "Dropout" and any(node.input[2:]))  # its training mode
        }
    )
