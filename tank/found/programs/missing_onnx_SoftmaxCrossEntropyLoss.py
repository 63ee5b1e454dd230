import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 21]>
main (float[3,5,2,7] x00, float[5] x02) => (float y00, float[?,?,?,?] y01) {
  c01 = Constant <value: tensor = int64[3,2,7] {2,2,0,0,2,4,0,4,3,3,0,0,3,3,0,3,0,2,1,0,4,0,3,4,4,1,0,2,4,4,2,4,3,2,3,0,0,0,3,4,4,2}> ()
  y00, y01 = SoftmaxCrossEntropyLoss <ignore_index: int = 2, reduction: string = "sum"> (x00, c01, x02)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(0.007, 0.999, (3, 5, 2, 7)), "float32")
    x02 = np.array(rng.uniform(0.227, 0.542, (5,)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00, x02]
