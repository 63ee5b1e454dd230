import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 20]>
main (float[2,16,4] x00) => (int64[?,?,?] y00) {
  y00 = ArgMin <axis: int = -2, keepdims: int = 1, select_last_index: int = 1> (x00)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(-9.58, 9.55, (2, 16, 4)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00]
