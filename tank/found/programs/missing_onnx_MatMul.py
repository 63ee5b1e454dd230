import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 21]>
main (double[1,33,9,16] x00) => (double[?,?,?] y00) {
  c01 = Constant <value: tensor = double[16] {-0.079,0.235,0.403,0.049,-0.043,0.283,0.89,0.334,0.051,0.218,-0.024,0.265,0.149,0.804,0.456,0.049}> ()
  y00 = MatMul (x00, c01)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(-1.62, 2.16, (1, 33, 9, 16)), "float64")
    return onnx.parser.parse_model(GRAPH), [x00]
