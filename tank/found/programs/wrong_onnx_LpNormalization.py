import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 20]>
main (float[5] x00) => (float[?] y00) {
  y00 = LpNormalization <axis: int = -1, p: int = 1> (x00)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(1.77, 3.54, (5,)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00]
