import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 20]>
main (float[2,2,3] x00) => (float[?,?,?,?] y00) {
  c01 = Constant <value: tensor = int64[4] {2,3,5,6}> ()
  y00 = AffineGrid <align_corners: int = 1> (x00, c01)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(-2.44, 4.34, (2, 2, 3)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00]
