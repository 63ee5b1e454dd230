import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 19]>
main (float[1,3,17,17] x00) => (float[?,?,?,?] y00) {
  y00 = LpPool <auto_pad: string = "SAME_UPPER", ceil_mode: int = 0, kernel_shape: ints = [4, 2], p: int = 2, strides: ints = [2, 1]> (x00)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(-3.12, 3.16, (1, 3, 17, 17)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00]
