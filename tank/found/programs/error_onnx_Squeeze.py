import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 23]>
main (float[n5,13,n5,9] x00) => (float[?,?,?,?] y00) {
  y00 = Squeeze (x00)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(-0.976, 2.24, (5, 13, 5, 9)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00]
