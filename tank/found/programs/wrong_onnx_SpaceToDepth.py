import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 28]>
main (float[1,2,4,6] x00) => (float[?,?,?,?] y00) {
  y00 = SpaceToDepth <blocksize: int = 2, mode: string = "CRD"> (x00)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(1.49, 64.1, (1, 2, 4, 6)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00]
