import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 21]>
main (uint32[8] y00) => (uint32[?] y10) {
  y10 = Abs (y00)
}
"""


def model():
    rng = np.random.default_rng(0)
    y00 = np.array(rng.integers(690000000, 3320000001, (8,)), "uint32")
    return onnx.parser.parse_model(GRAPH), [y00]
