"""Small ONNX models of the kinds that people deploy: detection, recurrence and quantisation."""

import numpy as np
import onnx


def _model(graph: str, **weights: tuple[int, ...] | np.ndarray) -> onnx.ModelProto:
    """A weight is an array, or the shape of a random one."""
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 19]> {graph}')
    rng = np.random.default_rng(0)
    for name, value in weights.items():
        if isinstance(value, tuple):
            value = np.float32(rng.standard_normal(value) / np.sqrt(np.prod(value[1:])))
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return model


def detector() -> onnx.ModelProto:
    """One stage, as in YOLO: a box and a score for each cell, of which the best five are kept."""
    graph = """detector (float[batch, 3, 16, 16] image)
            => (float[batch, 5] scores, float[batch, 4, 5] boxes) {
        stem = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (image, stem_weight)
        active = Mish (stem)
        cells = Conv (active, head_weight)
        flat = Reshape (cells, shape)
        sides, logits = Split <axis = 1> (flat, parts)
        chances = Sigmoid (logits)
        best, places = TopK (chances, five)
        scores = Flatten (best)
        each_side = Tile (places, repeats)
        sizes = Softplus (sides)
        boxes = GatherElements <axis = 2> (sizes, each_side)
    }"""
    numbers = {"shape": [0, 5, 64], "parts": [4, 1], "five": [5], "repeats": [1, 4, 1]}
    constants = {name: np.int64(value) for name, value in numbers.items()}
    return _model(graph, stem_weight=(8, 3, 3, 3), head_weight=(5, 8, 1, 1), **constants)


def region_head() -> onnx.ModelProto:
    """The second stage of Mask R-CNN: regions are sampled from a feature map, and given masks."""
    graph = """regions (float[1, 4, h, w] features) => (float[2, 2, 8, 8] masks) {
        pooled = RoiAlign <output_height = 4, output_width = 4, sampling_ratio = 2>
            (features, boxes, images)
        masks = ConvTranspose <strides = [2, 2]> (pooled, weight)
    }"""
    boxes = np.float32([[1, 1.5, 7, 9], [4.2, 0, 11, 6]])
    return _model(graph, boxes=boxes, images=np.int64([0, 0]), weight=(4, 2, 2, 2))


def segmenter() -> onnx.ModelProto:
    graph = """segmenter (float[batch, 3, h, w] image) => (float[batch, 4, h, w] classes) {
        low = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (image, down)
        even = InstanceNormalization (low, gain, bias)
        active = PRelu (even, slope)
        high = Resize <mode = "linear"> (active, , scales)
        joined = Concat <axis = 1> (high, image)
        logits = Conv (joined, head)
        classes = Softmax <axis = 1> (logits)
    }"""
    weights = {"down": (8, 3, 3, 3), "gain": (8,), "bias": (8,), "slope": (8, 1, 1)}
    return _model(graph, **weights, head=(4, 11, 1, 1), scales=np.float32([1, 1, 2, 2]))


def recurrent() -> onnx.ModelProto:
    graph = """recurrent (float[steps, batch, 8] frames) => (float[steps, 1, batch, 8] states) {
        first = LSTM <hidden_size = 8> (frames, lstm_in, lstm_back)
        each = Squeeze (first, one)
        states = GRU <hidden_size = 8> (each, gru_in, gru_back)
    }"""
    rng = np.random.default_rng(1)
    gates = {"lstm_in": 32, "lstm_back": 32, "gru_in": 24, "gru_back": 24}
    weights = {x: np.float32(rng.normal(0, 0.5, (1, rows, 8))) for x, rows in gates.items()}
    return _model(graph, **weights, one=np.int64([1]))


def qdq_cnn() -> onnx.ModelProto:
    """Statically quantised, in the form that ONNX Runtime's own tool writes."""
    graph = """qdq (float[batch, 3, h, w] image) => (float[batch, 8, 1, 1] features) {
        small = QuantizeLinear (image, step, zero)
        rounded = DequantizeLinear (small, step, zero)
        weight = DequantizeLinear <axis = 0> (packed, steps, zeros)
        wide = Conv (rounded, weight)
        active = Relu (wide)
        features = GlobalAveragePool (active)
    }"""
    rng = np.random.default_rng(0)
    weight = {"packed": rng.integers(-127, 128, (8, 3, 3, 3), np.int8), "zeros": np.zeros(8, "i1")}
    steps = np.float32(rng.uniform(0.002, 0.004, 8))
    return _model(graph, step=np.float32(1 / 32), zero=np.int8(3), steps=steps, **weight)
