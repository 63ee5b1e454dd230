import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 21]>
main (int64 x00) => (float[?] y10, int64[?] y11) {
  y00 = HannWindow <periodic: int = 1> (x00)
  c11 = Constant <value: tensor = int64[1] {4}> ()
  y10, y11 = TopK <axis: int = -1> (y00, c11)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.integers(4, 9, ()), "int64")
    return onnx.parser.parse_model(GRAPH), [x00]
