import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 21]>
main (float x00, float[1] x01) => (float y00, float[?] y01) {
  y00, y01 = Scan (x00, x01) <body: graph = scan_body (float sum_in, float next) => (float sum_out, float scan_out) {
        sum_out = Add (sum_in, next)
        scan_out = Identity (sum_out)
     }, num_scan_inputs: int = 1>
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(0.235, 0.469, ()), "float32")
    x01 = np.array(rng.uniform(1.22, 2.44, (1,)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00, x01]
