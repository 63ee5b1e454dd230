import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 22]>
main (float[2,n13] y10) => (float[?,?] y30) {
  y20, y21, y22 = Split <axis: int = 1, num_outputs: int = 3> (y10)
  c31 = Constant <value: tensor = float[2,5] {0.026,1.71,-0.244,-0.466,0.639,1.917,1.799,-1.107,0.542,0.455}> ()
  y30 = Sub (y20, c31)
}
"""


def model():
    rng = np.random.default_rng(0)
    y10 = np.array(rng.uniform(-0.99, 1, (2, 13)), "float32")
    return onnx.parser.parse_model(GRAPH), [y10]
