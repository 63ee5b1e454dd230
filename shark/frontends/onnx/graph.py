"""Reading an ONNX model's graph, and correcting what it declares of its values."""

import functools
import math
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import onnx

from shark.frontends.model import Dataflow, Dims, Operation, Outputs
from shark.frontends.specs import dim_name
from shark.schema.inputs import InputSpec
from shark.schema.tensors import Array

_QUANTISED = re.compile("Quantize|Dequantize|QLinear|Integer|NBits|QGemm|QAttention")
SMALL = 1024  # elements: shapes, axes and indices, which shape inference reads
# The specification gives every bit of their results. It leaves the QLinear operators some room.
_EXACT = {
    *("QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear", "MatMulInteger"),
    *("ConvInteger", "Constant", "Identity", "Cast", "Reshape", "Flatten", "Transpose", "Squeeze"),
    *("Unsqueeze", "Concat", "Split", "Slice", "Gather", "Pad", "Relu", "Clip", "MaxPool"),
}
_RANDOM = ("Bernoulli", "Multinomial", "RandomNormal", "RandomUniform")


def opset_of(proto: Any) -> int:
    return max((x.version for x in proto.opset_import if x.domain in ("", "ai.onnx")), default=0)


def all_nodes(nodes: Iterable[Any]) -> Iterator[Any]:
    """These nodes, and those in their branches and loop bodies."""
    for node in nodes:
        yield node
        for each in node.attribute:
            if each.HasField("g"):
                yield from all_nodes(each.g.node)


def random_operators(proto: Any) -> list[str]:
    found = set()
    for node in all_nodes(node for body in (proto.graph, *proto.functions) for node in body.node):
        is_training = node.op_type == "Dropout" and any(node.input[2:])
        if is_training or node.op_type.removesuffix("Like") in _RANDOM:
            found.add(node.op_type)
    return sorted(found)


def quantised_operators(proto: Any) -> set[str]:
    return {x.op_type for x in all_nodes(proto.graph.node) if _QUANTISED.search(x.op_type)}


def is_bit_true(proto: Any) -> bool:
    return all(node.op_type in _EXACT for node in all_nodes(proto.graph.node))


def dims_of(value: Any) -> Dims:
    return [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or None
        for dim in value.type.tensor_type.shape.dim
    ]


def set_inputs(model: Any, spec: InputSpec, free: Collection[str], step: int = 0) -> None:
    """Declare just the spec's inputs, at the `step`-th size of each dimension that is not free."""
    graph = model.graph
    by_name = {value.name: value for value in graph.input}
    inputs = [
        onnx.helper.make_tensor_value_info(
            x.name,
            by_name[x.name].type.tensor_type.elem_type,
            [d if d in free else n for d, n in zip(x.dims, spec.shape(x, step), strict=True)],
        )
        for x in spec.tensors
    ]
    del graph.input[:]
    graph.input.extend(inputs)
    model.ir_version = max(model.ir_version, 4)  # from 4, weights need not be listed as inputs


def without_weights(proto: Any, spec: InputSpec, free: Collection[str], step: int = 0) -> Any:
    """A copy that is quick to infer shapes on: its large weights are inputs."""
    whole, declare = proto.graph, onnx.helper.make_tensor_value_info
    small = [x for x in whole.initializer if math.prod(x.dims) <= SMALL]
    graph = onnx.helper.make_graph(
        whole.node, "main", whole.input, whole.output, small, value_info=whole.value_info
    )
    model = onnx.helper.make_model(
        graph, opset_imports=proto.opset_import, functions=proto.functions
    )
    set_inputs(model, spec, free, step)
    large = (x for x in whole.initializer if math.prod(x.dims) > SMALL)
    model.graph.input.extend(declare(x.name, x.data_type, x.dims) for x in large)
    return model


def dataflow(proto: Any, spec: InputSpec) -> Dataflow:
    nodes = list(all_nodes(proto.graph.node))
    constants = {tensor.name: tensor for tensor in proto.graph.initializer}
    for node in nodes:
        if node.op_type == "Constant" and node.attribute[0].HasField("t"):
            constants[node.output[0]] = node.attribute[0].t

    @functools.cache
    def inferred() -> dict[str, Dims]:
        model = without_weights(proto, spec, spec.sizes)
        graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
        return {x.name: dims_of(x) for x in (*graph.value_info, *graph.output)}

    def shape(value: str) -> Dims:
        dims = constants[value].dims if value in constants else inferred().get(value, ())
        return [dim_name(dim) if isinstance(dim, str) else dim for dim in dims]

    def constant(value: str) -> Array | None:
        known = value in constants and math.prod(constants[value].dims) <= SMALL
        return onnx.numpy_helper.to_array(constants[value]) if known else None

    return Dataflow([_operation(node) for node in nodes], shape, constant)


def _operation(node: Any) -> Operation:
    usual = {"TopK": -1, "SoftmaxCrossEntropyLoss": 1, "NegativeLogLikelihoodLoss": 1}
    named = ("axis", "batch_dims", "time_axis", "layout")
    axis = next((x.i for x in node.attribute if x.name in named), usual.get(node.op_type, 0))
    return Operation(
        name=node.name,
        operator=node.op_type,
        inputs=list(node.input),
        outputs=list(node.output),
        axis=axis,
    )


def correct_sizes(proto: Any, spec: InputSpec, answers: Sequence[Outputs]) -> list[str]:
    """Leave open each declared size that does not hold. Returns a warning for each change.

    ONNX Runtime overlooks a declared shape that is wrong. IREE takes it for a promise.
    """
    warnings = []
    for value in proto.graph.output:
        shapes = list(dict.fromkeys(outputs[value.name].shape for outputs in answers))
        declared, tensor = dims_of(value), value.type.tensor_type
        wrong = next((shape for shape in shapes if not allows(declared, shape)), None)
        if wrong is None or len({len(shape) for shape in shapes}) > 1:
            continue
        if tensor.HasField("shape"):
            warnings.append(
                f'the output "{value.name}" is declared as {declared}, and can be {list(wrong)}; '
                "IREE was given no sizes for it"
            )
        tensor.shape.CopyFrom(onnx.TensorShapeProto(dim=[{}] * len(wrong)))
    if warnings or not _consistent(proto, spec):
        for value in proto.graph.value_info:
            for dim in value.type.tensor_type.shape.dim:
                dim.Clear()
    return warnings


def untyped(proto: Any) -> list[str]:
    """The results of other domains' operators, whose types ONNX cannot infer.

    Without a type, IREE fails on the operator that comes next, and names that one.
    """
    graph, functions = proto.graph, {each.domain for each in proto.functions}
    known = {value.name for value in (*graph.value_info, *graph.output)}
    foreign = (x for x in graph.node if x.domain not in ("", "ai.onnx", "ai.onnx.ml", *functions))
    return [name for node in foreign for name in node.output if name and name not in known]


def declare(proto: Any, runs: Sequence[Outputs]) -> None:
    """Give values the types that they had, and those sizes that were the same in every run."""
    for name, first in runs[0].items():
        sizes = zip(*(values[name].shape for values in runs), strict=False)
        dims = [seen[0] if len(set(seen)) == 1 else None for seen in sizes]
        element = onnx.helper.np_dtype_to_tensor_dtype(first.dtype)
        proto.graph.value_info.append(onnx.helper.make_tensor_value_info(name, element, dims))


def allows(declared: Sequence[object], shape: Sequence[int]) -> bool:
    pairs = zip(declared, shape, strict=False)
    return len(declared) == len(shape) and all(d == n for d, n in pairs if isinstance(d, int))


def _consistent(proto: Any, spec: InputSpec) -> bool:
    """Whether the shapes declared within the graph hold at each size that it is run at."""

    def holds(step: int, declared: bool) -> bool:
        model = without_weights(proto, spec, (), step)
        if not declared:
            del model.graph.value_info[:]
        try:
            onnx.shape_inference.infer_shapes(model, strict_mode=True, data_prop=True)
        except onnx.shape_inference.InferenceError:
            return False
        return True

    steps = range(spec.dynamic_steps if proto.graph.value_info else 0)
    return all(holds(step, True) or not holds(step, False) for step in steps)
