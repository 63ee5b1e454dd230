import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 17]>
main (float[5,1,2] x00, float[2,15,2] x01, float[2,15,5] x02) => (float[?,?,?,?] y00, float[?,?,?] y01) {
  y00, y01 = GRU <direction: string = "bidirectional", hidden_size: int = 5, layout: int = 0> (x00, x01, x02)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(1.64, 5.77, (5, 1, 2)), "float32")
    x01 = np.array(rng.uniform(0.542, 1.98, (2, 15, 2)), "float32")
    x02 = np.array(rng.uniform(0.508, 2, (2, 15, 5)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00, x01, x02]
