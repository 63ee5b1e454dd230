import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 19]>
main (float[1,1,2,2] x00) => (float[?,?,?,?] y00) {
  c01 = Constant <value: tensor = int64[1,1,2,2] {6,8,16,18}> ()
  c02 = Constant <value: tensor = int64[4] {1,1,5,5}> ()
  y00 = MaxUnpool <kernel_shape: ints = [2, 2], strides: ints = [3, 1]> (x00, c01, c02)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(3.61, 7.22, (1, 1, 2, 2)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00]
