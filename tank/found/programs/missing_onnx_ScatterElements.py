import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 25]>
main (float[1,8] x00, int64[1,2] x01, float[1,2] x02) => (float[?,?] y00) {
  y00 = ScatterElements <axis: int = -1, reduction: string = "max"> (x00, x01, x02)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(1.27, 4.95, (1, 8)), "float32")
    x01 = np.array([[2.0, 2.0]], "int64")
    x02 = np.array(rng.uniform(1.03, 2.05, (1, 2)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00, x01, x02]
