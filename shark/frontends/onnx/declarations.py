"""What an ONNX graph declares of its values, against what it does.

ONNX Runtime overlooks a declared shape that is wrong. IREE takes it for a promise.
"""

from collections.abc import Sequence
from typing import Any

import onnx

from shark.frontends.model import Outputs
from shark.frontends.onnx.graph import dims_of, without_weights
from shark.schema.inputs import InputSpec


def correct(proto: Any, spec: InputSpec, answers: Sequence[Outputs]) -> list[str]:
    """Leave open each declared size that does not hold. Returns a warning for each change."""
    warnings = []
    for value in proto.graph.output:
        shapes = list(dict.fromkeys(outputs[value.name].shape for outputs in answers))
        declared, tensor = dims_of(value), value.type.tensor_type
        wrong = next((shape for shape in shapes if not _allows(declared, shape)), None)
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


def _allows(declared: Sequence[object], shape: Sequence[int]) -> bool:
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

    steps = range(max(map(len, spec.dynamic.values()), default=1) if proto.graph.value_info else 0)
    return all(holds(step, True) or not holds(step, False) for step in steps)
