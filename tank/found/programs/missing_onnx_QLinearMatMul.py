import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 20]>
main (int8[5,5,4] x00, int8[1] x02) => (int8[?,?,?] y00) {
  c01 = Constant <value: tensor = float[1] {0.0066}> ()
  c03 = Constant <value: tensor = int8[4,3] {26,-75,117,-65,-101,127,-128,1,120,0,127,120}> ()
  c04 = Constant <value: tensor = float[1] {0.00705}> ()
  c05 = Constant <value: tensor = int8[1] {-13}> ()
  c06 = Constant <value: tensor = float[1] {0.0107}> ()
  c07 = Constant <value: tensor = int8[1] {-9}> ()
  y00 = QLinearMatMul (x00, c01, x02, c03, c04, c05, c06, c07)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.integers(-125, 112, (5, 5, 4)), "int8")
    x02 = np.array(rng.integers(-12, -5, (1,)), "int8")
    return onnx.parser.parse_model(GRAPH), [x00, x02]
