import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 20]>
main (double[n8] y00) => (double[?] y10) {
  y10 = Gelu <approximate: string = "tanh"> (y00)
}
"""


def model():
    rng = np.random.default_rng(0)
    y00 = np.array(rng.uniform(0.274, 0.703, (8,)), "float64")
    return onnx.parser.parse_model(GRAPH), [y00]
