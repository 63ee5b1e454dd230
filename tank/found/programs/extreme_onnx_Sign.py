import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 21]>
main (float[33] x00) => (float[?] y00) {
  y00 = Sign (x00)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(-4.89, 4.03, (33,)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00]
