import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 21]>
main (double[1,n17,1] x00, double[n16] x02) => (double[?,?,?,?] y00) {
  c01 = Constant <value: tensor = int64 {8}> ()
  y00 = STFT <onesided: int = 0> (x00, c01, x02)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(1.23, 123, (1, 17, 1)), "float64")
    x02 = np.array(rng.uniform(0.014, 0.944, (16,)), "float64")
    return onnx.parser.parse_model(GRAPH), [x00, x02]
