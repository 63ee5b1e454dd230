import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 22]>
main (float[1,1,n16,n2] x00) => (float[?,?,?,?] y00) {
  c01 = Constant <value: tensor = float[1,2,4,2] {-1,-0.8,-0.6,-0.5,-0.1,-0.2,0.7,0,0,0.4,0.2,-0.2,-0.3,0.5,-1,1}> ()
  y00 = GridSample <align_corners: int = 1, mode: string = "nearest", padding_mode: string = "zeros"> (x00, c01)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(0.546, 4.8, (1, 1, 16, 2)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00]
