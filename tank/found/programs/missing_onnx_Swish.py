import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 24]>
main (float[3] x00) => (float[?] y00) {
  y00 = Swish <alpha: float = 1> (x00)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(2.3, 4.6, (3,)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00]
