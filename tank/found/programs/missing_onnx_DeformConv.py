import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 19]>
main (float[1,2,3,3] x00, float[1,2,2,2] x01, float[1,16,2,2] x02) => (float[?,?,?,?] y00) {
  y00 = DeformConv <kernel_shape: ints = [2, 2], offset_group: int = 2, pads: ints = [0, 0, 0, 0]> (x00, x01, x02)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(0.094, 7.63, (1, 2, 3, 3)), "float32")
    x01 = np.array(rng.uniform(0.498, 0.995, (1, 2, 2, 2)), "float32")
    x02 = np.array(rng.uniform(-0.094, 0.49, (1, 16, 2, 2)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00, x01, x02]
