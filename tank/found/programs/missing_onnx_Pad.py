import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 21]>
main (float[n4] x00) => (float[?] y00) {
  c01 = Constant <value: tensor = int64[2] {-2,2}> ()
  y00 = Pad <mode: string = "edge"> (x00, c01)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(0.086, 1.48, (4,)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00]
