import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 19]>
main (float[3,5,2] x00) => (float y00) {
  c01 = Constant <value: tensor = int64[3,2] {3,3,2,4,2,0}> ()
  c02 = Constant <value: tensor = float[5] {0.026,0.211,0.281,0.237,0.477}> ()
  y00 = NegativeLogLikelihoodLoss <reduction: string = "mean"> (x00, c01, c02)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(0.074, 0.971, (3, 5, 2)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00]
