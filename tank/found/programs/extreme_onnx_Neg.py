import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 17]>
main (int64[1,3,9,9] x00) => (int64[?,?,?,?] y00) {
  y00 = Neg (x00)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.integers(-12, 12, (1, 3, 9, 9)), "int64")
    return onnx.parser.parse_model(GRAPH), [x00]
