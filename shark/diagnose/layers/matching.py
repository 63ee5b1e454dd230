"""Which value of a program is which layer's output in the framework."""

import collections
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from shark.schema.entry import Tensor
from shark.toolchain.slicing import Graph, Value, fits

Taps = Sequence[tuple[str, Sequence[Tensor]]]  # each call of each layer, with its outputs
# The layers that an operation belongs to, from the name in its location.
_OWNERS: dict[str, Callable[[str], Iterable[str]]] = {
    "torch": lambda name: itertools.accumulate(name.split("."), lambda a, b: f"{a}.{b}"),
    "stablehlo": lambda name: name.split("/")[:-1],
}


@dataclass(frozen=True)
class Layer:
    name: str
    value: Value
    golden: Tensor


def match_layers(
    graph: Graph,
    dialect: str,
    taps: Taps,
    goldens: Sequence[Tensor],
) -> list[Layer]:
    """In execution order. A layer whose value cannot be told for certain is left out."""
    live = _live(graph)
    users, owned = collections.defaultdict(set), collections.defaultdict(list)
    for position in live:
        node = graph.nodes[position]
        for value in node.operands:
            users[value].add(position)
        for owner in dict.fromkeys(_OWNERS.get(dialect, lambda name: [name])(node.layer)):
            owned[owner].append(position)
    for value in graph.outputs:
        users[value].add(len(graph.nodes))
    calls = collections.defaultdict(list)
    for name, arrays in taps:
        calls[name].append(arrays)

    found: dict[Value, Layer] = {}
    for name, each in calls.items():  # inner layers end first, so they name a value first
        spans = _runs(owned[name], live) if len(each) > 1 else [owned[name]]
        if len(spans) != len(each):
            continue
        for turn, (span, arrays) in enumerate(zip(spans, each, strict=True), 1):
            label = name if len(each) == 1 else f"{name} (call {turn})"
            for layer in _pair(graph, label, span, arrays, users):
                found.setdefault(layer.value, layer)
    for value, golden in zip(graph.outputs, goldens, strict=True):
        if value[0] >= 0:
            found.setdefault(value, Layer(f'the output "{golden.name}"', value, golden))
    return [found[value] for value in sorted(found)]


def pair_taps(taps: Taps, wide: Taps) -> dict[Tensor, Tensor]:
    """For each of the framework's values, the one that the same layer gave in the wide run."""
    calls = collections.defaultdict(list)
    for name, arrays in wide:
        calls[name].append(arrays)
    return {
        own: reference
        for name, arrays in taps
        if calls[name]
        for own, reference in zip(arrays, calls[name].pop(0), strict=False)
        if own.shape == reference.shape
    }


def _live(graph: Graph) -> list[int]:
    """The nodes that depend on an input and lead to an output."""
    needed, varying = graph.upstream(graph.outputs, ())[0], {-1}
    for position, node in enumerate(graph.nodes):
        if position in needed and any(value[0] in varying for value in node.operands):
            varying.add(position)
    return sorted(varying - {-1})


def _runs(positions: Sequence[int], live: Sequence[int]) -> list[list[int]]:
    """A layer that is called several times owns several unbroken runs of nodes."""
    own = set(positions)
    return [list(run) for inside, run in itertools.groupby(live, own.__contains__) if inside]


def _pair(
    graph: Graph,
    name: str,
    span: Sequence[int],
    arrays: Sequence[Tensor],
    users: dict[Value, set[int]],
) -> list[Layer]:
    def fit(value: Value, tensor: Tensor) -> bool:
        return fits(graph.nodes[value[0]].results[value[1]], tensor.type, tensor.shape)

    values = [(node, index) for node in span for index in range(len(graph.nodes[node].results))]
    if len(span) == 1 and len(values) == len(arrays) > 1:
        pairs = zip(values, arrays, strict=True)
        return [Layer(f"{name}:{x[1]}", x, tensor) for x, tensor in pairs if fit(x, tensor)]
    leaving = [value for value in values if users[value] - set(span)]
    matching = [value for value in leaving if arrays and fit(value, arrays[0])]
    return [Layer(name, matching[0], arrays[0])] if len(matching) == 1 else []
