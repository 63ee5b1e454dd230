import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 24]>
main (float[2,7] x00, float[1] x02) => (float[?,?] y20) {
  c01 = Constant <value: tensor = float[7,2] {0.775,0.674,0.632,0.145,0.692,0.656,0.542,0.601,0.025,0.223,0.057,0.082,0.46,0.176}> ()
  y00 = Gemm <alpha: float = 0.25> (x00, c01, x02)
  y10 = Cosh (y00)
  c21 = Constant <value: tensor = int32 {0}> ()
  y20 = CumSum <exclusive: int = 1> (y10, c21)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(0.077, 0.916, (2, 7)), "float32")
    x02 = np.array(rng.uniform(0.184, 0.369, (1,)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00, x02]
