import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 19]>
main (uint8[16,8,3] x00) => (uint8[?,?,?] y00) {
  c01 = Constant <value: tensor = int64[3] {10,10,2}> ()
  y00 = CenterCropPad <axes: ints = [0, 2, 1]> (x00, c01)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.integers(0, 13, (16, 8, 3)), "uint8")
    return onnx.parser.parse_model(GRAPH), [x00]
