import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 28]>
main (double[n33] x00) => (double y00) {
  c01 = Constant <value: tensor = double[1] {0.156}> ()
  y00 = Einsum <equation: string = "i,i"> (x00, c01)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(0.459, 2.19, (33,)), "float64")
    return onnx.parser.parse_model(GRAPH), [x00]
