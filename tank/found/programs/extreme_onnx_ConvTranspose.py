import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 17]>
main (float[1,1,3,4,5] x00, float[1,2,3,3,3] x01) => (float[?,?,?,?,?] y00) {
  y00 = ConvTranspose <auto_pad: string = "VALID", strides: ints = [1, 3, 1]> (x00, x01)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(1.02, 57.8, (1, 1, 3, 4, 5)), "float32")
    x01 = np.array(rng.uniform(0.5, 1, (1, 2, 3, 3, 3)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00, x01]
