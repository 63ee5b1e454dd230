import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 21]>
main (double[6,4,2,2] x00, double[4] x01) => (double[?,?,?,?] y00) {
  c02 = Constant <value: tensor = double[4] {-0.024,-0.589,0.079,0.331}> ()
  y00 = GroupNormalization <epsilon: float = 0.01, num_groups: int = 2> (x00, x01, c02)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(-2.55, 2.24, (6, 4, 2, 2)), "float64")
    x01 = np.array(rng.uniform(0.093, 0.362, (4,)), "float64")
    return onnx.parser.parse_model(GRAPH), [x00, x01]
