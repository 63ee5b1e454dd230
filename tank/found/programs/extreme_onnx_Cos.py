import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 19]>
main (float[7,17] y00) => (float[?,?] y10) {
  y10 = Cos (y00)
}
"""


def model():
    rng = np.random.default_rng(0)
    y00 = np.array(rng.uniform(522, 1380, (7, 17)), "float32")
    return onnx.parser.parse_model(GRAPH), [y00]
