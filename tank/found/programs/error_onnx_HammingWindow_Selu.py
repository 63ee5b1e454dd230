import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 19]>
main (int32 x00) => (float[?] y10) {
  y00 = HammingWindow <output_datatype: int = 1, periodic: int = 0> (x00)
  y10 = Selu <gamma: float = 0.01> (y00)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.integers(4, 10, ()), "int32")
    return onnx.parser.parse_model(GRAPH), [x00]
