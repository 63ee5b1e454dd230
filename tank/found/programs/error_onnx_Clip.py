import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 22]>
main (float[5,3] x00) => (float[?,?] y00) {
  y00 = Clip (x00, "")
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(-0.945, 0.917, (5, 3)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00]
