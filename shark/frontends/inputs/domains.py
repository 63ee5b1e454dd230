"""The values that a model's inputs may take, read from the operations that they reach."""

import collections
import dataclasses
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from shark.frontends.model import Dataflow, Dims, Operation
from shark.schema.inputs import InputSpec, TensorSpec
from shark.schema.tensors import dtype_of


@dataclass(frozen=True)
class _Domain:
    """What an operation needs of one operand."""

    low: float = -math.inf
    high: float = math.inf
    at_most: tuple[str, ...] = ()
    distinct: int | None = None
    whole: bool = False  # an index, which should cover its whole range


# Their results hold elements of their first operand.
_MOVES = {
    *("cast", "castlike", "expand", "expanddims", "flatten", "identity", "reshape", "squeeze"),
    *("unsqueeze", "transpose", "tile", "broadcastto", "slice", "slicebysize", "stridedslice"),
    *("split", "unpack", "gather", "dequantizelinear", "stopgradient"),
}
_JOINS = {"concat", "concatenation", "pack"}
_CHOICES = {"where", "select"}
_POSITIVE, _UNIT = _Domain(0.25), _Domain(-0.9, 0.9)
_DIVISIONS = ("div", "realdiv", "floordiv", "truncatediv", "mod", "floormod", "truncatemod")
_FIXED: dict[str, dict[int, _Domain]] = {
    **{kind: {0: _POSITIVE} for kind in ("log", "sqrt", "rsqrt", "reciprocal", "reducelogsum")},
    **{kind: {0: _UNIT} for kind in ("acos", "asin", "atanh")},
    **{kind: {1: _POSITIVE} for kind in _DIVISIONS},
    **{kind: {1: _Domain(0.01, 0.1)} for kind in ("quantizelinear", "dequantizelinear")},
    "log1p": {0: _Domain(-0.75)},
    "acosh": {0: _Domain(1.25)},
    "batchnormalization": {4: _POSITIVE},
    "bitshift": {1: _Domain(0, 7)},
    "constantofshape": {0: _Domain(1, 4)},
    "fill": {0: _Domain(1, 4)},
    "tile": {1: _Domain(1, 3)},
    "pad": {1: _Domain(0, 2)},
    "range": {0: _Domain(0, 1), 1: _Domain(4, 9), 2: _Domain(1, 2)},
    "slice": {1: _Domain(0, 1), 2: _Domain(2, 9), 4: _Domain(1, 1)},
}
# The operands that are the table and the indices.
_LOOKUPS = {
    **dict.fromkeys(("gather", "gatherelements", "resourcegather"), (0, 1)),
    **dict.fromkeys(("softmaxcrossentropyloss", "negativeloglikelihoodloss"), (0, 1)),
    "embeddinglookup": (1, 0),
}
_SCATTERS = ("scatter", "scatterelements")
_BY_COORDINATES = ("gathernd", "scatternd", "tensorscatterupdate")
_LENGTHS = {"lstm": 4, "gru": 4, "rnn": 4, "reversesequence": 1, "topk": 1}
_SHAPES = {"reshape": 1, "expand": 1, "broadcastto": 1, "resize": -1}  # the operand that is one
_LENGTH_NAME = re.compile(r"(\b|_)len(gth)?s?\b", re.IGNORECASE)


def narrowed(spec: InputSpec, flow: Dataflow) -> InputSpec:
    """The spec, with values for each tensor that has none and whose uses limit them."""
    reader = _Reader(spec, flow)
    needs, exact = collections.defaultdict(list), {}
    for operation in flow.operations:
        for value, need in reader.needs(operation):
            for name, at_input in reader.origins(value, need, set()):
                needs[name].append(at_input)
        exact.update(reader.shape_operands(operation))

    def with_values(tensor: TensorSpec) -> TensorSpec:
        if tensor.name in exact:
            return dataclasses.replace(tensor, values=exact[tensor.name], values_by="need")
        return _within(tensor, needs[tensor.name] + _by_name(tensor, spec))

    return spec.replacing(with_values(tensor) for tensor in spec.tensors if not tensor.has_values)


def _by_name(tensor: TensorSpec, spec: InputSpec) -> list[_Domain]:
    """Lengths are mostly compared with positions, which limits nothing, and then divided by."""
    sequences = [each.dims[1] for each in spec.tensors if len(each.dims) > 1 and each != tensor]
    counts = dtype_of(tensor.type).kind in "iu" and len(tensor.dims) == 1
    if counts and sequences and _LENGTH_NAME.search(tensor.name):
        return [_up_to(sequences[:1], low=1)]
    return []


def _up_to(dims: Dims, low: int = 0, distinct: int | None = None) -> _Domain:
    """As many values as the smallest of these dimensions, from `low` on."""
    high = min((dim - 1 + low for dim in dims if isinstance(dim, int)), default=math.inf)
    at_most = tuple(f"{dim} - {1 - low}" for dim in dims if isinstance(dim, str))
    whole = high < math.inf or bool(at_most)
    return _Domain(low=low, high=high, at_most=at_most, distinct=distinct, whole=whole)


def _within(tensor: TensorSpec, needs: Sequence[_Domain]) -> TensorSpec:
    dtype = dtype_of(tensor.type)
    if not needs or dtype.kind in "bc":
        return tensor
    low, high = max(need.low for need in needs), min(need.high for need in needs)
    whole, integer = any(need.whole for need in needs), dtype.kind in "iu"
    span = 2**31 - 2 if whole else 8 if integer else 2
    if low == -math.inf:
        low = min(high, span) - span
    if not whole and low < -span < 0 < high:  # the usual values are valid as they are
        low = -span
    high = min(high, max(low, 0) + span)
    if integer:
        low = max(math.ceil(low), np.iinfo(dtype).min)
        high = min(math.floor(high), np.iinfo(dtype).max)
    if low > high:  # they are uses in different branches, or of different elements
        return tensor
    axes = [x.distinct for x in needs if x.distinct is not None]
    return dataclasses.replace(
        tensor,
        range=(low, high),
        at_most=tuple(formula for need in needs for formula in need.at_most),
        distinct=min(axes[0], len(tensor.dims) - 1) if axes else None,
        is_index=whole and low == 0,
        values_by="need",
    )


class _Reader:
    """Follows what operations need of their operands back to the model's inputs."""

    def __init__(self, spec: InputSpec, flow: Dataflow) -> None:
        self.flow, self.sizes = flow, spec.sizes
        self.inputs = {tensor.name: tensor for tensor in spec.tensors}
        self.makers = {value: each for each in flow.operations for value in each.outputs}

    def shape(self, value: str) -> Dims:
        if tensor := self.inputs.get(value):
            return tensor.dims
        return [
            x if isinstance(x, int) or x in self.sizes else None for x in self.flow.shape(value)
        ]

    def scalar(self, value: str) -> float | None:
        array = self.flow.constant(value)
        return float(array.item()) if array is not None and array.size == 1 else None

    def needs(self, operation: Operation) -> Iterator[tuple[str, _Domain]]:
        kind, operands, axis = operation.kind, operation.inputs, operation.axis
        for position, need in _FIXED.get(kind, {}).items():
            yield from ((value, need) for value in operands[position : position + 1])
        if kind == "pow":
            exponent = self.scalar(operands[1])
            if exponent is None or exponent < 0 or not exponent.is_integer():
                yield operands[0], _POSITIVE
        elif kind == "onehot" and (depth := self.scalar(operands[1])):
            yield operands[0], _up_to([int(depth)])
        elif kind in _LOOKUPS or kind in _SCATTERS:
            table, indices = (operands[position] for position in _LOOKUPS.get(kind, (0, 1)))
            if self.reaches_input(indices):
                rows = self.shape(table)[axis:][:1]
                yield indices, _up_to(rows, distinct=axis if kind in _SCATTERS else None)
        elif kind in _BY_COORDINATES and self.reaches_input(operands[1]):
            coordinates = self.shape(operands[1])
            count = coordinates[-1] if coordinates else None
            dims = self.shape(operands[0])[axis:][: count if isinstance(count, int) else None]
            yield operands[1], _up_to(dims, distinct=None if kind == "gathernd" else 0)
        elif kind in _LENGTHS:
            for lengths in filter(self.reaches_input, operands[_LENGTHS[kind] :][:1]):
                yield lengths, _up_to(self.shape(operands[0])[axis:][:1], low=1)

    def reaches_input(self, value: str) -> bool:
        """Asked before any shape is, since inferring them can take seconds."""
        return any(self.origins(value, _Domain(), set()))

    def origins(self, value: str, need: _Domain, seen: set[str]) -> Iterator[tuple[str, _Domain]]:
        """The inputs whose elements make up a value, and what its need asks of them."""
        if value in self.inputs:
            yield value, need
        elif value in self.makers and value not in seen:
            seen.add(value)
            for operand, earlier in self.operands(self.makers[value], need):
                yield from self.origins(operand, earlier, seen)

    def operands(self, maker: Operation, need: _Domain) -> Iterator[tuple[str, _Domain]]:
        if maker.kind in _MOVES:
            yield maker.inputs[0], need
        elif maker.kind in _JOINS:
            yield from ((operand, need) for operand in maker.inputs)
        elif maker.kind in _CHOICES:
            yield from ((operand, need) for operand in maker.inputs[1:])
        elif maker.kind in ("add", "sub", "mul") and len(maker.inputs) == 2:
            for side, other in ((0, 1), (1, 0)):
                number = self.scalar(maker.inputs[other])
                if number is None or (maker.kind == "mul" and not number):
                    continue
                scale, offset = {
                    "add": (1, number),
                    "sub": (-1, number) if side else (1, -number),
                    "mul": (number, 0),
                }[maker.kind]
                yield maker.inputs[side], _before(need, scale, offset)

    def shape_operands(self, operation: Operation) -> dict[str, tuple[float | str, ...]]:
        """The one value of an input that is the shape of a result."""
        if operation.kind not in _SHAPES or len(operation.inputs) < 2:
            return {}
        tensor = self.inputs.get(operation.inputs[_SHAPES[operation.kind]])
        if not tensor or len(tensor.dims) != 1 or not isinstance(rank := tensor.dims[0], int):
            return {}
        if tensor.type.startswith("f"):  # the scales of a resize
            return {tensor.name: (*[1] * (rank - 2), 2, 2)[-rank:]}
        for dims in (self.shape(operation.outputs[0]), self._result(operation, rank)):
            if len(dims) == rank and None not in dims:
                return {tensor.name: tuple(dim for dim in dims if dim is not None)}
        return {tensor.name: (*[1] * (rank - 1), -1)} if operation.kind == "reshape" else {}

    def _result(self, operation: Operation, rank: int) -> Dims:
        """A shape that the operation can give its operand."""
        dims = self.shape(operation.inputs[0])
        if None in dims or not dims:
            return ()
        if operation.kind == "reshape":
            padded = [*[1] * rank, *dims]
            joined, kept = padded[: len(padded) - rank + 1], padded[len(padded) - rank + 1 :]
            return [" * ".join(map(str, joined)), *reversed(kept)]
        if operation.kind == "resize":
            return [*dims[:-2], *(f"2 * {dim}" for dim in dims[-2:])]
        return [3 if dim == 1 else dim for dim in [*[1] * rank, *dims][-rank:]]


def _before(need: _Domain, scale: float, offset: float) -> _Domain:
    """What a need of `x * scale + offset` asks of x."""
    low, high = sorted((end - offset) / scale for end in (need.low, need.high))
    if need.whole and scale == 1:  # frameworks add the table's length to negative indices only
        low, high = max(low, 0), high if high >= 0 else need.high
    at_most = tuple(f"{x} - {math.ceil(offset)}" for x in need.at_most if scale == 1)
    whole = need.whole and (bool(at_most) or math.isfinite(high - low))
    return _Domain(low=low, high=high, at_most=at_most, distinct=need.distinct, whole=whole)


def weight_sizes(flow: Dataflow, complaint: str) -> list[int]:
    """The dimensions of the operands of the node that a complaint names, or of the first nodes."""
    words = set(re.findall(r"[^\s'\"{}]+", complaint))
    named = [each for each in flow.operations if each.name in words] or flow.operations[:20]
    dims = (dim for each in named for value in each.inputs for dim in flow.shape(value))
    return list(dict.fromkeys(dim for dim in dims if isinstance(dim, int)))[:12]
