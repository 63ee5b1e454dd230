import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 24]>
main (float[2,1,4,5] x00) => (float[?,?,?,?] y00) {
  c01 = Constant <value: tensor = float[2,1,2,5] {5,5,5,5,5,6,6,6,6,6,1,1,1,1,1,2,2,2,2,2}> ()
  c02 = Constant <value: tensor = int64[2] {1,3}> ()
  y00 = TensorScatter <mode: string = "circular"> (x00, c01, c02)
}
"""


def model():
    x00 = np.array(
        [
            [
                [
                    [1.0, 2.0, 3.0, 4.0, 5.0],
                    [5.0, 6.0, 7.0, 8.0, 9.0],
                    [8.0, 7.0, 6.0, 5.0, 4.0],
                    [4.0, 3.0, 2.0, 1.0, 0.0],
                ]
            ],
            [
                [
                    [1.0, 2.0, 3.0, 4.0, 5.0],
                    [5.0, 6.0, 7.0, 8.0, 9.0],
                    [8.0, 7.0, 6.0, 5.0, 4.0],
                    [4.0, 3.0, 2.0, 1.0, 0.0],
                ]
            ],
        ],
        "float32",
    )
    return onnx.parser.parse_model(GRAPH), [x00]
