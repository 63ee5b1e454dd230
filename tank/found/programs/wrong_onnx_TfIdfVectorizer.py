import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 20]>
main (int64[33,6] x00) => (float[?,?] y00) {
  y00 = TfIdfVectorizer <max_gram_length: int = 2, max_skip_count: int = 5, min_gram_length: int = 1, mode: string = "TF", ngram_counts: ints = [0, 4], ngram_indexes: ints = [2, 1, 2, 5, 5, 5, 5], pool_int64s: ints = [2, 3, 5, 4, 5, 6, 7, 8, 6, 7]> (x00)
}
"""


def model():
    rng = np.random.default_rng(0)
    x00 = np.array(rng.integers(1, 9, (33, 6)), "int64")
    return onnx.parser.parse_model(GRAPH), [x00]
