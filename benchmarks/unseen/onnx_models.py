import numpy as np
import onnx


def _model(graph, **shapes):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]>{graph}')
    rng = np.random.default_rng(0)
    for name, shape in shapes.items():
        fan_in = 100 if len(shape) == 1 else shape[-1] if len(shape) < 4 else np.prod(shape[1:])
        array = (rng.standard_normal(shape) / np.sqrt(fan_in)).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model


def super_resolution():
    """A sub-pixel network, which makes an image three times as wide."""
    graph = """espcn (float[batch, 1, 48, 48] image) => (float[batch, 1, 144, 144] large) {
        c1 = Conv <pads = [2, 2, 2, 2]> (image, w1, b1)
        r1 = Relu (c1)
        c2 = Conv <pads = [1, 1, 1, 1]> (r1, w2, b2)
        r2 = Relu (c2)
        c3 = Conv <pads = [1, 1, 1, 1]> (r2, w3, b3)
        r3 = Relu (c3)
        c4 = Conv <pads = [1, 1, 1, 1]> (r3, w4, b4)
        large = DepthToSpace <blocksize = 3, mode = "CRD"> (c4)
    }"""
    weights = {"w1": (64, 1, 5, 5), "w2": (64, 64, 3, 3), "w3": (32, 64, 3, 3), "w4": (9, 32, 3, 3)}
    return _model(graph, **weights, b1=(64,), b2=(64,), b3=(32,), b4=(9,))


def autoencoder():
    graph = """autoencoder (float[batch, 784] pixels) => (float[batch, 784] restored) {
        g1 = Gemm <transB = 1> (pixels, w1, b1)
        r1 = Relu (g1)
        code = Gemm <transB = 1> (r1, w2, b2)
        g3 = Gemm <transB = 1> (code, w3, b3)
        r3 = Relu (g3)
        g4 = Gemm <transB = 1> (r3, w4, b4)
        restored = Sigmoid (g4)
    }"""
    weights = {"w1": (400, 784), "w2": (20, 400), "w3": (400, 20), "w4": (784, 400)}
    return _model(graph, **weights, b1=(400,), b2=(20,), b3=(400,), b4=(784,))


def lstm_forecaster():
    graph = """forecaster (float[24, batch, 32] series) => (float[1, batch, 12] forecast) {
        states, last, cell = LSTM <hidden_size = 128> (series, w, r, b)
        forecast = MatMul (last, head)
    }"""
    return _model(graph, w=(1, 512, 32), r=(1, 512, 128), b=(1, 1024), head=(128, 12))
