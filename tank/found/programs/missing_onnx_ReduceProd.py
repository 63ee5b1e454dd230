import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 19]>
main (float[n3,n33,n33] x00) => (float[?,?,?] y00) {
  c01 = Constant <value: tensor = int64[1] {2}> ()
  y00 = ReduceProd (x00, c01)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(-2.32, 9.27, (3, 33, 33)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00]
