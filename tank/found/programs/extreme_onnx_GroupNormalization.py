import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 21]>
main (float[3,4,1,1] x00, float[4] x02) => (float[?,?,?,?] y00) {
  c01 = Constant <value: tensor = float[4] {0.145,-1.307,-0.786,-0.96}> ()
  y00 = GroupNormalization <num_groups: int = 2> (x00, c01, x02)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(-2.1, 1.89, (3, 4, 1, 1)), "float32")
    x02 = np.array(rng.uniform(-0.853, -0.011, (4,)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00, x02]
