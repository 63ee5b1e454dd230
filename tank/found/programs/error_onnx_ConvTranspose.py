import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 17]>
main (float[1,2,3,3] x00) => (float[?,?,?,?] y00) {
  c01 = Constant <value: tensor = float[2,1,3,3] {0.72,0.77,0.921,0.831,0.659,0.684,0.614,0.935,0.739,0.936,0.562,0.6,0.59,0.589,0.723,0.894,0.762,0.975}> ()
  y00 = ConvTranspose <auto_pad: string = "SAME_UPPER", group: int = 2> (x00, c01)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(0.21, 16.1, (1, 2, 3, 3)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00]
