import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 26]>
main (float x00) => (int32 y00) {
  y00 = BitCast <to: int = 6> (x00)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(0.405, 0.809, ()), "float32")
    return onnx.parser.parse_model(GRAPH), [x00]
