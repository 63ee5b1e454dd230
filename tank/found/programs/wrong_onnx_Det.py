import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 20]>
main (float[5,2,2] x00) => (float[?] y00) {
  y00 = Det (x00)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(1.12, 3.93, (5, 2, 2)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00]
