import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 17]>
main (float[n4,1,n3] x00, float[1,28,n3] x01, float[1,28,7] x02) => (float[?,?,?,?] y00, float[?,?,?] y01) {
  y00, y01 = LSTM <hidden_size: int = 7, input_forget: int = 0, layout: int = 0> (x00, x01, x02)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(1.18, 5.74, (4, 1, 3)), "float32")
    x01 = np.array(rng.uniform(0.15, 0.3, (1, 28, 3)), "float32")
    x02 = np.array(rng.uniform(0.15, 0.3, (1, 28, 7)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00, x01, x02]
