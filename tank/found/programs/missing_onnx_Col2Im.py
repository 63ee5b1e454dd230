import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 19]>
main (float[3,5,5] x00) => (float[?,?,?,?] y00) {
  c01 = Constant <value: tensor = int64[2] {5,5}> ()
  c02 = Constant <value: tensor = int64[2] {1,5}> ()
  y00 = Col2Im (x00, c01, c02)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(0.55, 24.6, (3, 5, 5)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00]
