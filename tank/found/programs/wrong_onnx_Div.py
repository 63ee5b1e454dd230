import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 20]>
main (uint8[6,3] x00, uint8[6,3] x01) => (uint8[?,?] y00) {
  y00 = Div (x00, x01)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.integers(10, 20, (6, 3)), "uint8")
    x01 = np.array(rng.integers(5, 11, (6, 3)), "uint8")
    return onnx.parser.parse_model(GRAPH), [x00, x01]
