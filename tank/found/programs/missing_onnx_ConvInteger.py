import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 22]>
main (int8[1,1,7,7] x00) => (int32[?,?,?,?] y00) {
  c01 = Constant <value: tensor = uint8[1,1,2,2] {1,1,1,1}> ()
  y00 = ConvInteger <group: int = 1, pads: ints = [1, 2, 0, 1], strides: ints = [1, 1]> (x00, c01)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.integers(2, 10, (1, 1, 7, 7)), "int8")
    return onnx.parser.parse_model(GRAPH), [x00]
