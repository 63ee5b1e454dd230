import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 22]>
main (float[1,2,3,3] x00) => (float[?,?,?,?] y00) {
  c01 = Constant <value: tensor = float[2,1,3,3] {0.739,0.753,0.799,0.902,0.753,0.916,0.863,0.527,0.505,0.754,0.685,0.781,0.724,0.992,0.903,0.665,0.657,0.999}> ()
  y00 = ConvTranspose <dilations: ints = [1, 2], group: int = 2, pads: ints = [0, 0, 0, 1], strides: ints = [2, 2]> (x00, c01)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.uniform(0.978, 24.5, (1, 2, 3, 3)), "float32")
    return onnx.parser.parse_model(GRAPH), [x00]
