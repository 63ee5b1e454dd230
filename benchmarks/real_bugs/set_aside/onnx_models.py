"""ONNX models."""

import numpy as np
import onnx

from benchmarks.real_bugs.bug import noise
from benchmarks.real_bugs.builders import onnx_model


def softplus() -> onnx.ModelProto:
    return onnx_model("(float[batch,8] x) => (float[batch,8] y)", "y = Softplus(x)")


def sine() -> onnx.ModelProto:
    return onnx_model("(float[batch,8] x) => (float[batch,8] y)", "y = Sin(x)")


def unit_rows() -> onnx.ModelProto:
    return onnx_model("(float[batch,8] x) => (float[batch,8] y)", "y = LpNormalization<p=2>(x)")


def byte_shift() -> onnx.ModelProto:
    return onnx_model(
        "(uint8[n] x) => (uint8[n] y)", 'y = BitShift<direction="RIGHT">(x, bits)', bits=np.uint8(4)
    )


def video_range() -> onnx.ModelProto:
    return onnx_model(
        "(uint8[h,w] x) => (uint8[h,w] y)",
        "y = Clip(x, black, white)",
        black=np.uint8(16),
        white=np.uint8(235),
    )


def pool_ceil() -> onnx.ModelProto:
    return onnx_model(
        "(float[1,2,h,w] x) => (float[1,2,?,?] y)",
        "y = AveragePool<kernel_shape=[3,3], strides=[2,2], ceil_mode=1>(x)",
    )


def pool_dilated() -> onnx.ModelProto:
    return onnx_model(
        "(float[1,2,h,w] x) => (float[1,2,?,?] y)",
        "y = AveragePool<kernel_shape=[2,2], dilations=[2,2], pads=[1,1,1,1]>(x)",
    )


def two_way_lstm() -> onnx.ModelProto:
    return onnx_model(
        "(float[5,2,3] x) => (float[5,2,2,4] y)",
        'y = LSTM<hidden_size=4, direction="bidirectional">(x, w, r, b)',
        w=noise(2, 16, 3),
        r=noise(2, 16, 4),
        b=noise(2, 32),
    )


def padded_lstm() -> onnx.ModelProto:
    return onnx_model(
        "(float[5,2,3] x, int32[2] lengths) => (float[1,2,4] last)",
        "steps, last = LSTM<hidden_size=4>(x, w, r, b, lengths)",
        w=noise(1, 16, 3),
        r=noise(1, 16, 4),
        b=noise(1, 32),
    )


def best_match() -> onnx.ModelProto:
    return onnx_model(
        "(float[queries,width] x, float[width,keys] z) => (float[queries,1] y)",
        "scores = MatMul(x, z)",
        "y = ReduceMax(scores, axes)",
        axes=np.int64([1]),
    )
