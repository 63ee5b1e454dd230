import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 21]>
main (float[1,3] x00) => (float[?,?] y00) {
  y00 = Tan (x00)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(-0.964, 0.76, (1, 3)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00]
