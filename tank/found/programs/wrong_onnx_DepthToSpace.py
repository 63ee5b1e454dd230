import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 26]>
main (float[1,16,2,9] x00) => (float[?,?,?,?] y00) {
  y00 = DepthToSpace <blocksize: int = 2, mode: string = "CRD"> (x00)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(0.215, 67.9, (1, 16, 2, 9)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00]
