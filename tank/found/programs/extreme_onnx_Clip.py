import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 19]>
main (float[3,5,13,2] x00) => (float[?,?,?,?] y00) {
  c01 = Constant <value: tensor = float {-0.871}> ()
  c02 = Constant <value: tensor = float {0.861}> ()
  y00 = Clip (x00, c01, c02)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(-2.55, 2.26, (3, 5, 13, 2)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00]
