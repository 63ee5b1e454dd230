import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 19]>
main (float[2] y00, float[2] x11, float[3,2] x12, float[2] x00) => (float[?] y20) {
  y10, y11, y12 = Scan (y00, x11, x12) <body: graph = scan_body (float[2] sum_in, float[2] prod_in, float[2] next) => (float[2] sum_out, float[2] prod_out, float[2] scan_out) {
        sum_out = Add (sum_in, next)
        prod_out = Mul (prod_in, next)
        scan_out = Identity (sum_out)
     }, num_scan_inputs: int = 1>
  y20 = Min (y10, x00)
}
"""


def model():
    rng = np.random.default_rng(0)
    y00 = np.array(rng.uniform(10.3, 20.6, (2,)), "float32")
    x11 = np.array(rng.uniform(0.488, 0.975, (2,)), "float32")
    x12 = np.array(rng.uniform(1.88, 5.98, (3, 2)), "float32")
    x00 = np.array(rng.uniform(0.132, 0.267, (2,)), "float32")
    return onnx.parser.parse_model(GRAPH), [y00, x11, x12, x00]
