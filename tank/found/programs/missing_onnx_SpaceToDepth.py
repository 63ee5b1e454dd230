import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 26]>
main (float[1,2,4,n66] y00) => (float[?,?,?,?] y10) {
  y10 = SpaceToDepth <blocksize: int = 2> (y00)
}
"""


def model():
    rng = np.random.default_rng(0)
    y00 = np.array(rng.uniform(0.077, 68, (1, 2, 4, 66)), "float32")
    return onnx.parser.parse_model(GRAPH), [y00]
