import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 22]>
main (float[1,1,3,3] y10) => (float[?,?,?,?] y20) {
  c21 = Constant <value: tensor = int64[1] {1}> ()
  y20 = ReduceLogSumExp <keepdims: int = 1, noop_with_empty_axes: int = 1> (y10, c21)
}
"""


def model():
    rng = np.random.default_rng(0)
    y10 = np.array(rng.uniform(-0.776, 1.63, (1, 1, 3, 3)), "float32")
    return onnx.parser.parse_model(GRAPH), [y10]
