import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 20]>
main (float[2,2,5,8] x00) => (float[?,?,?,?] y00) {
  c01 = Constant <value: tensor = float[4] {1,1,0.8,0.8}> ()
  y00 = Resize <cubic_coeff_a: float = -0.5, exclude_outside: int = 1, extrapolation_value: float = 0.25, mode: string = "cubic"> (x00, "", c01)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(1.06, 16, (2, 2, 5, 8)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00]
