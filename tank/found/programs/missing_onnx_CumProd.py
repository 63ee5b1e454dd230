import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 26]>
main (int64[n2] x00) => (int64[?] y00) {
  c01 = Constant <value: tensor = int32 {0}> ()
  y00 = CumProd <exclusive: int = 0, reverse: int = 1> (x00, c01)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.integers(6, 25, (2,)), "int64")
    return onnx.parser.parse_model(GRAPH), [x00]
