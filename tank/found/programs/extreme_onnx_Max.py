import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 22]>
main (float[5] x00, float[5] x01) => (float[?] y00) {
  y00 = Max (x00, x01)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(1.31, 2.62, (5,)), "float32")
    x01 = np.array(rng.uniform(1.58, 3.89, (5,)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00, x01]
