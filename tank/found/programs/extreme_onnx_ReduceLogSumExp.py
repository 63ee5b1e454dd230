import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 26]>
main (double[n3,n7,9,n3] x00) => (double[?,?,?] y00) {
  c01 = Constant <value: tensor = int64[1] {-1}> ()
  y00 = ReduceLogSumExp <keepdims: int = 0, noop_with_empty_axes: int = 0> (x00, c01)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(1.32, 60, (3, 7, 9, 3)), "float64")
    return onnx.parser.parse_model(GRAPH), [x00]
