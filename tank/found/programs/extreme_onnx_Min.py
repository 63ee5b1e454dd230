import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 21]>
main (float[9] x00, float[9] x01) => (float[?] y00) {
  y00 = Min (x00, x01)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(1.21, 2.75, (9,)), "float32")
    x01 = np.array(rng.uniform(1.31, 3.61, (9,)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00, x01]
