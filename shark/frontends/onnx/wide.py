"""An ONNX graph run in f64, by ONNX's own evaluator. ONNX Runtime lacks many f64 kernels."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import TensorProto, numpy_helper
from onnx.reference import ReferenceEvaluator

from shark.frontends.model import Keep, Outputs
from shark.frontends.onnx.graph import all_nodes
from shark.frontends.onnx.unrounded import OPERATORS
from shark.schema.tensors import Array, widened

_NARROW = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16)


class WideGraph:
    def __init__(self, proto: Any) -> None:
        model = copy.deepcopy(proto)
        nodes = list(all_nodes(x for body in (model.graph, *model.functions) for x in body.node))
        attributes = [each for node in nodes for each in node.attribute]
        for graph in (model.graph, *(each.g for each in attributes if each.HasField("g"))):
            for tensor in graph.initializer:
                _widen(tensor)
            for value in (*graph.input, *graph.output, *graph.value_info):
                if value.type.tensor_type.elem_type in _NARROW:
                    value.type.tensor_type.elem_type = TensorProto.DOUBLE
        for each in attributes:
            if each.HasField("t"):
                _widen(each.t)
            elif each.name in ("to", "dtype", "stash_type") and each.i in _NARROW:
                each.i = TensorProto.DOUBLE
        self._graph, self._evaluator = model.graph, ReferenceEvaluator(model, new_ops=OPERATORS)

    def run(self, feed: Mapping[str, Array], keep: Keep | None = None) -> Outputs:
        inputs = {name: widened(array) for name, array in feed.items()}
        values = self._evaluator.run(None, inputs, intermediate=True)
        for node in self._graph.node if keep else ():
            assert keep
            keep(node.name, [np.asarray(values[name]) for name in node.output if name])
        return {value.name: np.asarray(values[value.name]) for value in self._graph.output}


def _widen(tensor: Any) -> None:
    if tensor.data_type in _NARROW:
        array = numpy_helper.to_array(tensor).astype(np.float64)
        tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
