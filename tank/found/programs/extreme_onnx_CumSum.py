import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 21]>
main (float[16] x00) => (float[?] y00) {
  c01 = Constant <value: tensor = int32 {0}> ()
  y00 = CumSum <exclusive: int = 1, reverse: int = 1> (x00, c01)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(1.03, 4.26, (16,)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00]
