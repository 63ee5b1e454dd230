import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 23]>
main (float[3,4] x00) => (float[?,?] y00) {
  c01 = Constant <value: tensor = float[3,4] {2.26975,-1.45437,0.0457585,-0.187184,1.53278,1.46936,0.154947,0.378163,-0.887786,-1.9808,-0.347912,0.156349}> ()
  y00 = RMSNormalization <axis: int = -2> (x00, c01)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(-0.854, 2.19, (3, 4)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00]
