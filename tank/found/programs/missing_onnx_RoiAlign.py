import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 21]>
main (float[1,1,10,10] x00, float[3,4] x01) => (float[?,?,?,?] y00) {
  c02 = Constant <value: tensor = int64[3] {0,0,0}> ()
  y00 = RoiAlign <coordinate_transformation_mode: string = "output_half_pixel", mode: string = "max", output_height: int = 5, output_width: int = 5, sampling_ratio: int = 2, spatial_scale: float = 1> (x00, x01, c02)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(0.023, 0.988, (1, 1, 10, 10)), "float32")
    x01 = np.array(rng.uniform(0.232, 8.46, (3, 4)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00, x01]
