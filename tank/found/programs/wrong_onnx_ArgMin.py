import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 21]>
main (float[n16,1,n2] y00) => (int64[?,?,?] y10) {
  y10 = ArgMin <keepdims: int = 1, select_last_index: int = 1> (y00)
}
"""


def model():
    rng = np.random.default_rng(0)
    y00 = np.array(rng.uniform(327, 1030, (16, 1, 2)), "float32")
    return onnx.parser.parse_model(GRAPH), [y00]
