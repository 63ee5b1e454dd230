import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 21]>
main (float[n4,n4] x00) => (int64[?,?] y00) {
  y00 = ArgMax <axis: int = 1, keepdims: int = 1, select_last_index: int = 1> (x00)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(2.1, 9.77, (4, 4)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00]
