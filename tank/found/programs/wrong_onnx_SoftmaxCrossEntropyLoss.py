import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 17]>
main (float[3,9] x00) => (float y00, float[?,?] y01) {
  c01 = Constant <value: tensor = int64[3] {1,4,3}> ()
  c02 = Constant <value: tensor = float[9] {0.735,0.734,0.572,0.59,0.758,0.665,0.662,0.822,0.732}> ()
  y00, y01 = SoftmaxCrossEntropyLoss <ignore_index: int = 11, reduction: string = "mean"> (x00, c01, c02)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(0.092, 0.893, (3, 9)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00]
