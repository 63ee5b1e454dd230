import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 22]>
main (int32[5,1,4,4] x00) => (int32[?] y00) {
  c01 = Constant <value: tensor = int64[3] {1,-1,0}> ()
  y00 = ReduceMean <keepdims: int = 0, noop_with_empty_axes: int = 0> (x00, c01)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.integers(5, 100, (5, 1, 4, 4)), "int32")
    return onnx.parser.parse_model(GRAPH), [x00]
