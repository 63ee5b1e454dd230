import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 21]>
main (int32 x00) => (float[?] y10) {
  y00 = HammingWindow <periodic: int = 0> (x00)
  y10 = Hardmax (y00)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.integers(3, 7, ()), "int32")
    return onnx.parser.parse_model(GRAPH), [x00]
