import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 22]>
main (float[1,3,2,8] x00) => (float[?,?,?] y00) {
  c01 = Constant <value: tensor = int64[1] {-2}> ()
  y00 = ReduceLogSumExp <keepdims: int = 0, noop_with_empty_axes: int = 0> (x00, c01)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(-1.85, 9.14, (1, 3, 2, 8)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00]
