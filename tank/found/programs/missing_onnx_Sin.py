import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 21]>
main (double[16,7,9] x00) => (double[?,?,?] y00) {
  y00 = Sin (x00)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(-2.54, 2.26, (16, 7, 9)), "float64")
    return onnx.parser.parse_model(GRAPH), [x00]
