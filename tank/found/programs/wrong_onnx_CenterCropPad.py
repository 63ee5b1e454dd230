import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 22]>
main (float[n13,7,16] x00) => (float[?,?,?] y00) {
  c01 = Constant <value: tensor = int64[3] {11,10,4}> ()
  y00 = CenterCropPad <axes: ints = [-2, 0, -1]> (x00, c01)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(-2.77, 2.41, (13, 7, 16)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00]
