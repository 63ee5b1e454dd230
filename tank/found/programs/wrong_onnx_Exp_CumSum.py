import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 21]>
main (float[n2,33,6] x00) => (float[?,?,?] y10) {
  y00 = Exp (x00)
  c11 = Constant <value: tensor = int32 {0}> ()
  y10 = CumSum <exclusive: int = 1> (y00, c11)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(-2.53, 2.27, (2, 33, 6)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00]
