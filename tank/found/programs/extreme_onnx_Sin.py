import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 17]>
main (float[2,6] x00) => (float[?,?] y00) {
  y00 = Sin (x00)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(-0.894, 0.868, (2, 6)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00]
