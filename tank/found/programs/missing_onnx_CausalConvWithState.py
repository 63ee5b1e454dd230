import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 27]>
main (float[1,1,6] x00, float[1,1,4] x01) => (float[?,?,?] y00, float[?,?,?] y01) {
  y00, y01 = CausalConvWithState (x00, x01)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(-0.65, 1.73, (1, 1, 6)), "float32")
    x01 = np.array(rng.uniform(0.05, 0.739, (1, 1, 4)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00, x01]
