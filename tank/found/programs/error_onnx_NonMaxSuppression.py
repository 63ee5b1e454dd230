import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 17]>
main (float[2,6,4] x00, float[2,1,6] x01, float[1] x04) => (int64[?,?] y00) {
  c02 = Constant <value: tensor = int64[1] {2}> ()
  c03 = Constant <value: tensor = float[1] {0.446}> ()
  y00 = NonMaxSuppression <center_point_box: int = 0> (x00, x01, c02, c03, x04)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(-0.095, 98.5, (2, 6, 4)), "float32")
    x01 = np.array(rng.uniform(0.368, 0.94, (2, 1, 6)), "float32")
    x04 = np.array(rng.uniform(0.032, 0.064, (1,)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00, x01, x04]
