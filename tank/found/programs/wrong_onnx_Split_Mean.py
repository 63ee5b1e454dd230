import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 21]>
main (float[n33] x00, float[9] x11) => (float[?] y10) {
  y00, y01, y02, y03 = Split <axis: int = 0, num_outputs: int = 4> (x00)
  y10 = Mean (y00, x11)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(1.02, 6.82, (33,)), "float32")
    x11 = np.array(rng.uniform(1.21, 3.94, (9,)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00, x11]
