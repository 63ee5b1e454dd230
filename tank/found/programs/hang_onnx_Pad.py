import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 24]>
main (int32[17,4,33,5] x00) => (int32[?,?,?,?] y00) {
  c01 = Constant <value: tensor = int64[8] {0,0,1,1,0,0,1,1}> ()
  y00 = Pad <mode: string = "wrap"> (x00, c01)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.integers(-1, 3, (17, 4, 33, 5)), "int32")
    return onnx.parser.parse_model(GRAPH), [x00]
