import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 23]>
main (float[2,4,1,8] x00, float[2,1,4] x01) => (float[?,?,?,?] y00) {
  c02 = Constant <value: tensor = float[2,1,4] {0.178,0.52,0.925,0.416,0.5,0.332,0.73,0.082}> ()
  y00 = RotaryEmbedding <interleaved: int = 1, num_heads: int = 0> (x00, x01, c02)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(0.009, 0.987, (2, 4, 1, 8)), "float32")
    x01 = np.array(rng.uniform(0.058, 0.623, (2, 1, 4)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00, x01]
