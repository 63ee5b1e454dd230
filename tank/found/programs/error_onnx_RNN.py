import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 19]>
main (float[n3,1,n2] x00, float[1,4,n2] x01, float[1,4,4] x02) => (float[?,?,?,?] y00, float[?,?,?] y01) {
  y00, y01 = RNN <hidden_size: int = 4> (x00, x01, x02)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(1.16, 5.1, (3, 1, 2)), "float32")
    x01 = np.array(rng.uniform(0.242, 0.483, (1, 4, 2)), "float32")
    x02 = np.array(rng.uniform(0.247, 0.493, (1, 4, 4)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00, x01, x02]
