import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 21]>
main (float[8] x00) => (float[?] y00) {
  y00 = Softsign (x00)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(-0.584, 0.923, (8,)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00]
