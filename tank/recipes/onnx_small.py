"""A small ONNX model, for the ONNX row that CI runs."""

import numpy as np
import onnx

_GRAPH = """
<ir_version: 8, opset_import: ["" : 17]>
gated_cnn (float[batch, 3, 16, 16] image) => (float[batch, 10] logits) {
    [stem] stem = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (image, stem_weight, stem_bias)
    [leaky] active = LeakyRelu <alpha = 0.1> (stem)
    [gate] wide = Conv <pads = [1, 1, 1, 1]> (active, gate_weight, gate_bias)
    [sigmoid] gate = Sigmoid (wide)
    [gated] gated = Mul (active, gate)
    [residual] block = Add (stem, gated)
    [pool] pooled = AveragePool <kernel_shape = [2, 2], strides = [2, 2]> (block)
    [flatten] flat = Flatten (pooled)
    [head] logits = Gemm <transB = 1> (flat, head_weight, head_bias)
}
"""
_LAYERS = {"stem": (8, 3, 3, 3), "gate": (8, 8, 3, 3), "head": (10, 128)}


def gated_cnn() -> onnx.ModelProto:
    """A strided stem, a gated residual convolution, an average pool and a classifier."""
    model, rng = onnx.parser.parse_model(_GRAPH), np.random.default_rng(0)
    for layer, shape in _LAYERS.items():
        weight = rng.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))
        bias = rng.normal(0.0, 0.1, shape[0])
        for name, array in ((f"{layer}_weight", weight), (f"{layer}_bias", bias)):
            tensor = onnx.numpy_helper.from_array(array.astype(np.float32), name)
            model.graph.initializer.append(tensor)
    return model
