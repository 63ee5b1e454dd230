import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 22]>
main (uint16[7] x00, uint16 x02) => (float[?] y00) {
  c01 = Constant <value: tensor = float {2}> ()
  y00 = DequantizeLinear (x00, c01, x02)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.integers(13400, 26801, (7,)), "uint16")
    x02 = np.array(rng.integers(11400, 22701, ()), "uint16")
    return onnx.parser.parse_model(GRAPH), [x00, x02]
