import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 17]>
main (uint8[1,4] y10, uint8[1,4] x21) => (uint8[?,?] y20) {
  y20 = Mod (y10, x21)
}
"""


def model():
    rng = np.random.default_rng(0)
    y10 = np.array(rng.integers(15, 31, (1, 4)), "uint8")
    x21 = np.array(rng.integers(4, 138, (1, 4)), "uint8")
    return onnx.parser.parse_model(GRAPH), [y10, x21]
