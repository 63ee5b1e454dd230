import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 21]>
main (float[1,1,17,17] x00) => (float[?,?,?,?] y00) {
  c01 = Constant <value: tensor = float[4] {1,1,2.3,2.94}> ()
  y00 = Resize <coordinate_transformation_mode: string = "half_pixel_symmetric", cubic_coeff_a: float = 0.01, mode: string = "linear", nearest_mode: string = "round_prefer_ceil"> (x00, "", c01)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(1.01, 3.95, (1, 1, 17, 17)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00]
