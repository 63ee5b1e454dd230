import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 19]>
main (int32[6,2,2] x00) => (int32[?] y00) {
  c01 = Constant <value: tensor = int64[2] {0,1}> ()
  y00 = ReduceL2 <keepdims: int = 0, noop_with_empty_axes: int = 0> (x00, c01)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.integers(-10, 46, (6, 2, 2)), "int32")
    return onnx.parser.parse_model(GRAPH), [x00]
