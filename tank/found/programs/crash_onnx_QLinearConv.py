import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 21]>
main (uint8[1,1,3,3] x00) => (uint8[?,?,?,?] y00) {
  c01 = Constant <value: tensor = float {0.00369205}> ()
  c02 = Constant <value: tensor = uint8 {96}> ()
  c03 = Constant <value: tensor = uint8[1,1,1,1] {0}> ()
  c04 = Constant <value: tensor = float[1] {0.00172795}> ()
  c05 = Constant <value: tensor = uint8[1] {255}> ()
  c06 = Constant <value: tensor = float {0.00162681}> ()
  c07 = Constant <value: tensor = uint8 {123}> ()
  y00 = QLinearConv <pads: ints = [0, 1, 1, 1]> (x00, c01, c02, c03, c04, c05, c06, c07)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.integers(17, 248, (1, 1, 3, 3)), "uint8")
    return onnx.parser.parse_model(GRAPH), [x00]
