"""Small ONNX graphs."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def save(path, nodes, inputs, outputs, weights=()):
    values = [[helper.make_tensor_value_info(*each) for each in side] for side in (inputs, outputs)]
    stored = [numpy_helper.from_array(array, name) for name, array in dict(weights).items()]
    graph = helper.make_graph(nodes, "graph", *values, stored)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    path.parent.mkdir(exist_ok=True)
    onnx.save(model, path)
    return model


def dense(path, scale=1.0, layers=1):
    """tanh(x @ w), so many times over, with a dynamic batch. Returns the first weights."""
    nodes, weights = [], {}
    for n in range(layers):
        weights[f"w{n}"] = np.float32(scale * np.random.default_rng(n).normal(0, 0.3, (16, 16)))
        nodes.append(helper.make_node("MatMul", [f"x{n}", f"w{n}"], [f"m{n}"], f"product{n}"))
        nodes.append(helper.make_node("Tanh", [f"m{n}"], [f"x{n + 1}"], f"tanh{n}"))
    ends = [[(f"x{n}", TensorProto.FLOAT, ["batch", 16])] for n in (0, layers)]
    save(path, nodes, *ends, weights)
    return weights["w0"]


def parsed(path, text, opset=17, **weights):
    """From ONNX's text form. A weight is an array, or the shape of a random one."""
    header = f'<ir_version: 9, opset_import: ["" : {opset}, "com.microsoft" : 1]>'
    model, rng = onnx.parser.parse_model(f"{header} graph {text}"), np.random.default_rng(0)
    for name, value in weights.items():
        array = np.float32(rng.standard_normal(value)) if isinstance(value, tuple) else value
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
    path.parent.mkdir(exist_ok=True, parents=True)
    onnx.save(model, path)
    return model
