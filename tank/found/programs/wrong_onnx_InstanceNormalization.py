import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 19]>
main (float[n4,n2,n4,3] x00, float[n2] x01, float[n2] x02) => (float[?,?,?,?] y00) {
  y00 = InstanceNormalization <epsilon: float = 0.25> (x00, x01, x02)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(-0.927, 3.89, (4, 2, 4, 3)), "float32")
    x01 = np.array(rng.uniform(0.536, 1.07, (2,)), "float32")
    x02 = np.array(rng.uniform(0.281, 0.562, (2,)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00, x01, x02]
