import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 20]>
main (int32 x00) => (float[?,?] y00) {
  c01 = Constant <value: tensor = int32 {8}> ()
  c02 = Constant <value: tensor = int32 {4720}> ()
  c03 = Constant <value: tensor = float {0}> ()
  c04 = Constant <value: tensor = float {2048}> ()
  y00 = MelWeightMatrix <output_datatype: int = 1> (x00, c01, c02, c03, c04)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.integers(4, 8, ()), "int32")
    return onnx.parser.parse_model(GRAPH), [x00]
