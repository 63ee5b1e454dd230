import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 22]>
main (float[1,1,33,5] x00) => (float[?,?,?,?] y00) {
  c01 = Constant <value: tensor = float[1,2,4,2] {-20,-10,-10,-15,-0.6,-0.2,10,20,15,15,-0.4,-0.3,5,7.5,10,5}> ()
  y00 = GridSample <align_corners: int = 1, mode: string = "linear", padding_mode: string = "border"> (x00, c01)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(0.102, 4.99, (1, 1, 33, 5)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00]
