import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 19]>
main (int16[17] x00) => (int16[?] y00) {
  y00 = Shrink <bias: float = 1.5> (x00)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.integers(-10, 9, (17,)), "int16")
    return onnx.parser.parse_model(GRAPH), [x00]
