import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 22]>
main (float[5,1,3] x00, float[1,28,3] x01, float[1,28,7] x02) => (float[?,?,?,?] y00, float[?,?,?] y01) {
  y00, y01 = LSTM <direction: string = "reverse", hidden_size: int = 7> (x00, x01, x02)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(1.55, 5.07, (5, 1, 3)), "float32")
    x01 = np.array(rng.uniform(0.149, 0.299, (1, 28, 3)), "float32")
    x02 = np.array(rng.uniform(0.149, 0.299, (1, 28, 7)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00, x01, x02]
