"""An ONNX graph run in f64, with its activations not rounded.

A quantised value is a number of steps. It stays a float, so weights are as coarse as they are
stored, and activations are exact.
"""

import copy
import functools
import itertools
import math
from collections.abc import Callable, Mapping
from typing import Any

import ml_dtypes
import numpy as np
from onnx import TensorProto, helper
from scipy.special import erf

from shark.frontends.model import Keep, Outputs
from shark.frontends.onnx.steps import Kernel, Node, Stepper, Values
from shark.schema.tensors import Array

_NARROW = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16)
# ONNX's evaluator takes these an element at a time, in Python. They round little, and stay in f32.
_SLOW = {"AveragePool", "LpPool", "Resize", "Upsample", "ConvTranspose", "Col2Im", "MaxUnpool"}
_SLOW |= {"GridSample", "RoiAlign", "DeformConv", "NonMaxSuppression"}
_Attributes = Mapping[str, Any]


class WideGraph(Stepper):
    def answer(self, feed: Mapping[str, Array], keep: Keep | None = None) -> Outputs:
        with np.errstate(all="ignore"):
            return self.run({name: _wide(array) for name, array in feed.items()}, None, keep)

    def load(self, tensor: Any) -> Array:
        return np.asarray(_wide(super().load(tensor)))

    def apply(self, node: Node, operands: Values) -> list[Any]:
        return [_wide(result) for result in super().apply(node, operands)]

    def kernel(self, node: Node, operands: Values) -> Kernel:
        if node.operator == "QuantizeLinear" and node.inputs[0] in self.graph.stored:
            return self._narrow_kernel(node, operands)  # a weight, which is meant to be rounded
        if node.operator in _OWN:
            return _own_kernel(_OWN[node.operator], node)
        proto = copy.deepcopy(node.proto)
        for each in proto.attribute:
            if each.name in ("to", "dtype", "stash_type") and each.i in _NARROW:
                each.i = TensorProto.DOUBLE
        if any(isinstance(x, list) for x in operands):
            return self.evaluator_kernel(proto)
        try:
            kernel = self.runtime_kernel(proto, operands)
            kernel(operands)  # some f64 kernels are there only to say that they are not
        except Exception:  # ONNX Runtime has no common type for its errors
            return self._without_runtime(node, proto, operands)
        return kernel

    def _without_runtime(self, node: Node, proto: Any, operands: Values) -> Kernel:
        """ONNX's evaluator, where it has the operator and agrees with ONNX Runtime. Else f32."""
        narrow = self._narrow_kernel(node, operands)
        expected = narrow(operands)
        if node.operator in _SLOW:
            return narrow
        try:
            kernel = self.evaluator_kernel(proto)
            pairs = zip(kernel(operands), expected, strict=True)
            return kernel if all(_agree(x, y) for x, y in pairs if y is not None) else narrow
        except Exception:  # nor has the evaluator
            return narrow

    def _narrow_kernel(self, node: Node, operands: Values) -> Kernel:
        kernel = Stepper.kernel(self, node, _narrow(node, operands))
        return lambda operands: kernel(_narrow(node, operands))


def _wide(value: Any) -> Any:
    is_narrow = getattr(value, "dtype", None) in (np.float32, np.float16, ml_dtypes.bfloat16)
    return value.astype(np.float64) if isinstance(value, np.ndarray) and is_narrow else value


def _narrow(node: Node, operands: Values) -> list[Any]:
    """As ONNX Runtime takes them. A quantised operand is followed by its scale and zero point."""
    types = [x.dtype.name if isinstance(x, np.ndarray) else "" for x in operands]
    narrow = list(operands)
    for position in (n for n, name in enumerate(types) if name == "float64"):
        match types[position + 1 : position + 3]:
            case ["float64", "int8" | "uint8" as steps] if node.operator.startswith("Q"):
                narrow[position] = np.asarray(operands[position].round().astype(steps))
            case _:
                narrow[position] = operands[position].astype(np.float32)
    return narrow


def _agree(wide: Array, narrow: Array) -> bool:
    peak = float(np.abs(narrow[np.isfinite(narrow)]).max(initial=0))
    return wide.shape == narrow.shape and np.allclose(wide, narrow, 0, peak / 1000, equal_nan=True)


def _own_kernel(function: Callable[..., Any], node: Node) -> Kernel:
    def call(operands: Values) -> list[Any]:
        results = function(node.attributes, *operands)
        return list(map(np.asarray, results if isinstance(results, tuple) else [results]))

    return call


def _conv(given: _Attributes, x: Array, w: Array, bias: Array | None = None) -> Array:
    """As one matrix product for each place in the kernel."""
    rank, groups = x.ndim - 2, given.get("group", 1)
    strides, dilations = (given.get(key, [1] * rank) for key in ("strides", "dilations"))
    spans = [(size - 1) * step + 1 for size, step in zip(w.shape[2:], dilations, strict=True)]
    x = np.pad(x, [(0, 0), (0, 0), *_padding(given, x.shape[2:], spans, strides)])
    axes = list(range(2, x.ndim))
    windows = np.lib.stride_tricks.sliding_window_view(x, spans, axes)  # type: ignore[call-overload]
    windows = windows[..., *(slice(None, None, step) for step in (*strides, *dilations))]
    sizes = windows.shape[2 : x.ndim]
    y = np.zeros((len(x), groups, len(w) // groups, math.prod(sizes)))
    for place in itertools.product(*map(range, w.shape[2:])):
        taps = np.ascontiguousarray(np.moveaxis(w, (0, 1), (-2, -1))[place]).reshape(
            groups, -1, w.shape[1]
        )
        patch = np.ascontiguousarray(windows[..., *place])
        patch = patch.reshape(len(x), groups, w.shape[1], y.shape[-1])
        y += taps * patch if w.shape[1] == 1 else taps @ patch
    y = y.reshape(len(x), len(w), *sizes)
    return y if bias is None else y + bias.reshape(-1, *[1] * rank)


def _padding(given: _Attributes, sizes: Values, spans: Values, strides: Values) -> list[Any]:
    mode = given.get("auto_pad", b"NOTSET")
    if not mode.startswith(b"SAME"):
        pads = given.get("pads", [0] * 2 * len(sizes))
        return list(zip(pads, pads[len(sizes) :], strict=False))
    found = []
    for size, span, stride in zip(sizes, spans, strides, strict=True):
        total = max(0, (math.ceil(size / stride) - 1) * stride + span - size)
        halves = total // 2, total - total // 2
        found.append(halves if mode == b"SAME_UPPER" else halves[::-1])
    return found


def _gelu(given: _Attributes, x: Array) -> Any:
    if given.get("approximate") == b"tanh":
        return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return x / 2 * (1 + erf(x / math.sqrt(2)))


def _lrn(given: _Attributes, x: Array) -> Any:
    """ONNX Runtime keeps a running sum, which a large value spoils for the channels after it."""
    size = given["size"]
    squares = np.pad(x * x, [(0, 0), ((size - 1) // 2, size // 2), *[(0, 0)] * (x.ndim - 2)])
    mean = np.lib.stride_tricks.sliding_window_view(squares, size, 1).mean(-1)
    return x / (given.get("bias", 1) + given.get("alpha", 1e-4) * mean) ** given.get("beta", 0.75)


def _spread(parameter: Array | None, x: Array, axis: int, block_size: int = 0) -> Array:
    """A scale or a zero point, in a shape that broadcasts over `x`."""
    values = np.asarray(0 if parameter is None else parameter).astype(np.float64)
    if block_size and values.ndim:
        return values.repeat(block_size, axis).take(range(x.shape[axis]), axis)
    if values.ndim == 1 and values.size > 1:
        return values.reshape([-1 if n == axis % x.ndim else 1 for n in range(x.ndim)])
    return values.reshape(()) if values.size == 1 else values


def _centred(x: Array, zero: Array | None, axis: int, block_size: int = 0) -> Array:
    return np.asarray(x.astype(np.float64) - _spread(zero, x, axis, block_size))


def _quantise(given: _Attributes, x: Array, scale: Array, zero: Array | None = None) -> Any:
    """Clipping is part of the model: quantisers fold a ReLU into it."""
    where = given.get("axis", 1), given.get("block_size", 0)
    named = helper.tensor_dtype_to_np_dtype(given.get("output_dtype") or TensorProto.UINT8)
    dtype = named if zero is None else zero.dtype
    limits = ml_dtypes.iinfo(dtype) if "int" in dtype.name else ml_dtypes.finfo(dtype)
    steps = x / _spread(scale, x, *where) + _spread(zero, x, *where)
    return np.clip(steps, float(limits.min), float(limits.max))


def _dequantise(given: _Attributes, x: Array, scale: Array, zero: Array | None = None) -> Any:
    where = given.get("axis", 1), given.get("block_size", 0)
    return _centred(x, zero, *where) * _spread(scale, x, *where)


def _quantise_dynamically(_given: _Attributes, x: Array) -> tuple[Any, ...]:
    low, high = x.min(initial=0), x.max(initial=0)
    scale = (high - low) / 255 or 1.0
    zero = np.round(-low / scale).astype(np.uint8)
    return x / scale + zero, scale, zero


def _matmul_integer(
    _given: _Attributes, a: Array, b: Array, a_zero: Any = None, b_zero: Any = None
) -> Any:
    return _centred(a, a_zero, -2) @ _centred(b, b_zero, -1)


def _conv_integer(
    given: _Attributes, x: Array, w: Array, x_zero: Any = None, w_zero: Any = None
) -> Array:
    return _conv(given, _centred(x, x_zero, 1), _centred(w, w_zero, 0))


def _real(operands: Values, axis: int = 1) -> Any:
    """From a value, its scale and its zero point."""
    return _dequantise({"axis": axis}, *operands)


def _qlinear_matmul(_given: _Attributes, *operands: Any) -> Any:
    return _quantise({}, _real(operands[:3], -2) @ _real(operands[3:6], -1), *operands[6:])


def _qlinear_conv(given: _Attributes, *operands: Any) -> Any:
    has_bias = len(operands) > 8 and operands[8] is not None
    bias = operands[8] * operands[1] * operands[4] if has_bias else None
    y = _conv(given, _real(operands[:3]), _real(operands[3:6], 0), bias)
    return _quantise({}, y, *operands[6:8])


def _qlinear_pair(operator: Callable[..., Any], _given: _Attributes, *operands: Any) -> Any:
    return _quantise({}, operator(_real(operands[:3]), _real(operands[3:6])), *operands[6:])


_OWN: dict[str, Callable[..., Any]] = {
    "Conv": _conv,
    "Erf": lambda _given, x: erf(x),
    "Gelu": _gelu,
    "LRN": _lrn,
    "QuantizeLinear": _quantise,
    "DequantizeLinear": _dequantise,
    "DynamicQuantizeLinear": _quantise_dynamically,
    "MatMulInteger": _matmul_integer,
    "ConvInteger": _conv_integer,
    "QLinearMatMul": _qlinear_matmul,
    "QLinearConv": _qlinear_conv,
    "QLinearAdd": functools.partial(_qlinear_pair, np.add),
    "QLinearMul": functools.partial(_qlinear_pair, np.multiply),
}
