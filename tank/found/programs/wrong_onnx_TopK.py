import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 17]>
main (uint8[17,8] x00) => (uint8[?,?] y00, int64[?,?] y01) {
  c01 = Constant <value: tensor = int64[1] {3}> ()
  y00, y01 = TopK <axis: int = 1> (x00, c01)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.integers(0, 12, (17, 8)), "uint8")
    return onnx.parser.parse_model(GRAPH), [x00]
