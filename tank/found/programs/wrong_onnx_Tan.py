import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 17]>
main (float[3,3,17,5] x00) => (float[?,?,?,?] y00) {
  y00 = Tan (x00)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(-2.54, 2.26, (3, 3, 17, 5)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00]
