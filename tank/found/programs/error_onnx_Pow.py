import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 20]>
main (int64[n3] x00) => (int64[?] y00) {
  c01 = Constant <value: tensor = float {1.517}> ()
  y00 = Pow (x00, c01)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.integers(6, 12, (3,)), "int64")
    return onnx.parser.parse_model(GRAPH), [x00]
