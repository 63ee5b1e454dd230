import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 23]>
main (float[3,4] x00) => (uint8[?,?] y00) {
  c01 = Constant <value: tensor = float[3,2] {1.5,2.5,3,4.9,5.1,6.9}> ()
  c02 = Constant <value: tensor = uint8[3,2] {0,1,1,0,2,3}> ()
  y00 = QuantizeLinear <axis: int = -1, block_size: int = 2> (x00, c01, c02)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(2.32, 42.6, (3, 4)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00]
