"""ONNX models."""

import numpy as np
import onnx

from benchmarks.real_bugs.bug import noise
from benchmarks.real_bugs.builders import onnx_model


def pool_ceil_padded() -> onnx.ModelProto:
    return onnx_model(
        "(float[batch,2,h,w] x) => (float[batch,2,?,?] y)",
        "y = AveragePool<kernel_shape=[2,2], strides=[2,2], ceil_mode=1, count_include_pad=1>(x)",
    )


def polynomial() -> onnx.ModelProto:
    return onnx_model(
        "(float[batch,1] x) => (float[batch,4] y)",
        "powers = Pow(x, exponents)",
        "y = MatMul(powers, w)",
        exponents=np.float32([1, 2, 3]),
        w=noise(3, 4),
    )


def energy() -> onnx.ModelProto:
    return onnx_model(
        "(float[batch,33] x) => (float[batch,1] y)",
        "y = ReduceLogSumExp(x, axes)",
        axes=np.int64([1]),
    )


def self_attention() -> onnx.ModelProto:
    import torch

    class Attention(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.heads = torch.nn.MultiheadAttention(32, 4, batch_first=True)

        def forward(self, x: torch.Tensor) -> torch.Tensor:
            return self.heads(x, x, x, need_weights=False)[0]

    torch.manual_seed(0)
    exported = torch.onnx.export(
        Attention().eval(),
        (torch.randn(3, 10, 32),),
        dynamic_shapes={"x": {0: "batch", 1: "seq"}},
        dynamo=True,
        verbose=False,
    )
    model = exported.model_proto
    model.graph.name = "main"
    return model


def integer_matmul() -> onnx.ModelProto:
    return onnx_model(
        "(uint8[batch,6] x) => (int32[batch,3] y)",
        "y = MatMulInteger(x, w, x_zero, w_zero)",
        w=(noise(6, 3) * 30 + 128).astype("u1"),
        x_zero=np.uint8(130),
        w_zero=np.uint8(128),
    )


def reversed_stride() -> onnx.ModelProto:
    return onnx_model(
        "(float[batch,length] x) => (float[batch,?] y)",
        "y = Slice(x, starts, ends, axes, steps)",
        starts=np.int64([-1]),
        ends=np.int64([0]),
        axes=np.int64([1]),
        steps=np.int64([-2]),
    )


def asinh() -> onnx.ModelProto:
    return onnx_model("(float[batch,8] x) => (float[batch,8] y)", "y = Asinh(x)")


def byte_division() -> onnx.ModelProto:
    return onnx_model("(uint8[h,w] x) => (uint8[h,w] y)", "y = Div(x, step)", step=np.uint8(3))


def exclusive_sum() -> onnx.ModelProto:
    return onnx_model(
        "(float[batch,length] x) => (float[batch,length] y)",
        "y = CumSum<exclusive=1>(x, axis)",
        axis=np.int64(1),
    )


def pool_same() -> onnx.ModelProto:
    return onnx_model(
        "(float[1,2,h,w] x) => (float[1,2,?,?] y)",
        'y = AveragePool<kernel_shape=[3,3], strides=[2,2], auto_pad="SAME_UPPER">(x)',
    )


def max_pool_ceil() -> onnx.ModelProto:
    return onnx_model(
        "(float[1,2,h,w] x) => (float[1,2,?,?] y)",
        "y = MaxPool<kernel_shape=[2,2], strides=[2,2], pads=[1,1,1,1], ceil_mode=1>(x)",
    )


def max_pool_indices() -> onnx.ModelProto:
    return onnx_model(
        "(float[1,2,6,6] x) => (float[1,2,3,3] y, int64[1,2,3,3] where)",
        "y, where = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x)",
    )


def local_response() -> onnx.ModelProto:
    return onnx_model(
        "(float[batch,5,3,3] x) => (float[batch,5,3,3] y)", "y = LRN<size=3, alpha=0.5>(x)"
    )


def warp() -> onnx.ModelProto:
    return onnx_model(
        "(float[1,2,5,6] image, float[1,h,w,2] grid) => (float[1,2,h,w] y)",
        "y = GridSample(image, grid)",
        opset=20,
    )


def mirror_pad() -> onnx.ModelProto:
    return onnx_model(
        "(float[1,2,h,w] x) => (float[1,2,?,?] y)",
        'y = Pad<mode="reflect">(x, pads)',
        pads=np.int64([0, 0, 1, 2, 0, 0, 2, 0]),
    )


def instance_norm() -> onnx.ModelProto:
    return onnx_model(
        "(float[1,2,h,w] x) => (float[1,2,h,w] y)",
        "y = InstanceNormalization(x, scale, bias)",
        scale=noise(2),
        bias=noise(2, seed=1),
    )


def scaled_gemm() -> onnx.ModelProto:
    return onnx_model(
        "(float[batch,6] x) => (float[batch,3] y)", "y = Gemm<alpha=0.5>(x, w)", w=noise(6, 3)
    )


def determinant() -> onnx.ModelProto:
    return onnx_model("(float[batch,3,3] x) => (float[batch] y)", "y = Det(x)")


def weighted_loss() -> onnx.ModelProto:
    return onnx_model(
        "(float[batch,6] scores, int64[batch] labels) => (float loss)",
        "loss = SoftmaxCrossEntropyLoss(scores, labels, weights)",
        weights=np.float32([1, 2, 0.5, 1, 3, 1]),
    )


def conv_same() -> onnx.ModelProto:
    return onnx_model(
        "(float[1,2,h,w] x) => (float[1,3,?,?] y)",
        'y = Conv<auto_pad="SAME_UPPER", strides=[2,2]>(x, kernel)',
        kernel=noise(3, 2, 3, 3),
    )


def depthwise_conv() -> onnx.ModelProto:
    return onnx_model(
        "(float[batch,16,14,14] x) => (float[batch,16,7,7] y)",
        "y = Conv<group=16, pads=[1,1,1,1], strides=[2,2]>(x, kernel, bias)",
        kernel=noise(16, 1, 3, 3),
        bias=noise(16),
    )
