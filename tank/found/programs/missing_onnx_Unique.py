import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 23]>
main (float[2,7] x00) => (float[?,?] y00, int64[?] y01, int64[?] y02, int64[?] y03) {
  y00, y01, y02, y03 = Unique <axis: int = -1, sorted: int = 0> (x00)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(1.38, 3.85, (2, 7)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00]
