import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 19]>
main (float[1,1,n5] y20, float[1,n2,n5] x31) => (float[?,?,?] y30) {
  y30 = ConvTranspose <auto_pad: string = "SAME_LOWER"> (y20, x31)
}
"""


def model():
    rng = np.random.default_rng(0)
    y20 = np.array(rng.uniform(883, 1770, (1, 1, 5)), "float32")
    x31 = np.array(rng.uniform(0.495, 0.989, (1, 2, 5)), "float32")
    return onnx.parser.parse_model(GRAPH), [y20, x31]
