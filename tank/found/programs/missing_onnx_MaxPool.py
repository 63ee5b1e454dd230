import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 19]>
main (float[1,16,17,17] y00) => (float[?,?,?,?] y10) {
  y10 = MaxPool <auto_pad: string = "SAME_UPPER", ceil_mode: int = 1, kernel_shape: ints = [3, 3], storage_order: int = 1, strides: ints = [2, 2]> (y00)
}
"""


def model():
    rng = np.random.default_rng(0)
    y00 = np.array(rng.uniform(-2.33, 9.27, (1, 16, 17, 17)), "float32")
    return onnx.parser.parse_model(GRAPH), [y00]
