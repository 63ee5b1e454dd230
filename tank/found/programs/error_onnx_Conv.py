import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 17]>
main (float[1,1,n9,5] x00, float[1,1,3,3] x01) => (float[?,?,?,?] y00) {
  y00 = Conv <dilations: ints = [3, 1], group: int = 1, pads: ints = [0, 0, 0, 0], strides: ints = [1, 3]> (x00, x01)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(0.268, 22.9, (1, 1, 9, 5)), "float32")
    x01 = np.array(rng.uniform(0.47, 0.941, (1, 1, 3, 3)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00, x01]
