import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 22]>
main (float[33,4] x00) => (float[?,?] y00) {
  c01 = Constant <value: tensor = int64[4] {5,3,3,3}> ()
  y00 = ReverseSequence <batch_axis: int = 1, time_axis: int = 0> (x00, c01)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(0.008, 14.8, (33, 4)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00]
