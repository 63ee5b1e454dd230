import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 22]>
main (uint8[2,4,4] x00, uint8[1] x02) => (uint8[?,?,?] y00) {
  c01 = Constant <value: tensor = float[1] {0.0099}> ()
  c03 = Constant <value: tensor = uint8[2,4,3] {152,51,244,60,26,255,0,127,246,127,254,247,152,51,244,60,26,255,0,127,246,127,254,247}> ()
  c04 = Constant <value: tensor = float[1] {0.02115}> ()
  c05 = Constant <value: tensor = uint8[1] {114}> ()
  c06 = Constant <value: tensor = float[1] {0.0107}> ()
  c07 = Constant <value: tensor = uint8[1] {118}> ()
  y00 = QLinearMatMul (x00, c01, x02, c03, c04, c05, c06, c07)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.integers(23, 256, (2, 4, 4)), "uint8")
    x02 = np.array(rng.integers(37, 75, (1,)), "uint8")
    return onnx.parser.parse_model(GRAPH), [x00, x02]
