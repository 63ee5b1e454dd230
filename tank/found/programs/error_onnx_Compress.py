import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 20]>
main (float[3,2] x00) => (float[?,?] y00) {
  c01 = Constant <value: tensor = bool[2] {0,1}> ()
  y00 = Compress <axis: int = 0> (x00, c01)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(1.21, 4.59, (3, 2)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00]
