import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 22]>
main (float[6,7,4,2] x00) => (float[?,?,?,?] y00) {
  y00 = Dropout <seed: int = 1> (x00)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(-2.54, 2.27, (6, 7, 4, 2)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00]
