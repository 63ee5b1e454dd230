import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 22]>
main (int32 x00, int32 x01, int32 x02) => (int32[?] y00) {
  y00 = Range (x00, x01, x02)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.integers(4, 10, ()), "int32")
    x01 = np.array(rng.integers(2, 4, ()), "int32")
    x02 = np.array(rng.integers(-2, 0, ()), "int32")
    return onnx.parser.parse_model(GRAPH), [x00, x01, x02]
