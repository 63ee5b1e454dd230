import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 24]>
main (float[16] x00, float[16] x01) => (float[?] y00) {
  y00 = Mod <fmod: int = 1> (x00, x01)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(-6.3, 6.63, (16,)), "float32")
    x01 = np.array(rng.uniform(-2.99, 7.61, (16,)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00, x01]
