import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 22]>
main (float[2,1,7,3,1] x00) => (float[?,?,?,?,?] y00) {
  c01 = Constant <value: tensor = int64 {2}> ()
  y00 = DFT <inverse: int = 1, onesided: int = 0> (x00, "", c01)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(0.915, 97.2, (2, 1, 7, 3, 1)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00]
