import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 17]>
main (float[1,1,n13,1] x00) => (float[?,?,?,?] y00) {
  y00 = DFT <axis: int = 2, onesided: int = 0> (x00)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(12.1, 87.2, (1, 1, 13, 1)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00]
