"""autograd's operators, in those that IREE lowers. It knows many more of them by name alone."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._decomp import core_aten_decompositions

aten = torch.ops.aten


def rules() -> dict[Any, Callable[..., Any]]:
    """torch's own, and ours where it has none or IREE cannot run it."""
    offered = {op: rule for op, rule in core_aten_decompositions().items() if "backward" in str(op)}
    return offered | {
        aten.native_group_norm.default: _group_norm,
        aten.select_backward.default: _select,
        aten.embedding_dense_backward.default: _embedding,
        aten.avg_pool2d_backward.default: _average_pool,
        aten._adaptive_avg_pool2d_backward.default: _adaptive_pool,
    }


def _group_norm(
    x: Any, weight: Any, bias: Any, batch: int, channels: int, _: int, groups: int, eps: float
) -> Any:
    """torch's own rule has an as_strided, which IREE imports only at fixed sizes."""
    wide = x.reshape(batch, groups, -1).to(torch.promote_types(x.dtype, torch.float32))
    variance, mean = torch.var_mean(wide, 2, correction=0, keepdim=True)
    scale = torch.rsqrt(variance + eps)
    result = ((wide - mean) * scale).reshape(x.shape)
    along_channels = (channels, *[1] * (x.dim() - 2))
    if weight is not None:
        result = result * weight.reshape(along_channels)
    if bias is not None:
        result = result + bias.reshape(along_channels)
    return tuple(each.to(x.dtype) for each in (result, mean.squeeze(2), scale.squeeze(2)))


def _select(gradient: Any, sizes: Sequence[int], axis: int, index: int) -> Any:
    """For `x[:, -1]`. IREE's select_scatter writes nothing at the index -1."""
    place = index + sizes[axis] if index < 0 else index
    return gradient.new_zeros(sizes).select_scatter(gradient, axis, place)


def _embedding(gradient: Any, ids: Any, count: int, padding: int, by_frequency: bool) -> Any:
    if by_frequency:
        return NotImplemented
    ids, rows = ids.reshape(-1).long(), gradient.reshape(-1, gradient.size(-1))
    rows = rows.masked_fill((ids == padding)[:, None], 0)
    return rows.new_zeros(count, rows.size(1)).index_put((ids,), rows, accumulate=True)


def _average_pool(
    gradient: Any,
    image: Any,
    kernel: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    ceil_mode: bool,
    with_padding: bool,
    divisor: int | None,
) -> Any:
    if divisor:
        return NotImplemented

    def shares(axis: int) -> Any:
        size, width, margin = image.size(axis), [*kernel, *kernel][axis], [*padding, *padding][axis]
        step = [*stride, *stride][axis] if stride else width
        starts = torch.arange(gradient.size(axis)) * step - margin
        ends = (starts + width).clamp(max=size + margin)
        inside = _within(starts, ends, size).to(gradient.dtype)
        return inside / ((ends - starts)[:, None] if with_padding else inside.sum(1, keepdim=True))

    return shares(-2).T @ gradient @ shares(-1)


def _adaptive_pool(gradient: Any, image: Any) -> Any:
    def shares(axis: int) -> Any:
        size, count = image.size(axis), gradient.size(axis)
        scaled = torch.arange(count) * size
        inside = _within(scaled // count, (scaled + size + count - 1) // count, size)
        return inside.to(gradient.dtype) / inside.sum(1, keepdim=True)

    return shares(-2).T @ gradient @ shares(-1)


def _within(starts: Any, ends: Any, size: int) -> Any:
    """A row for each window of a pool, which is true at the places that it covers."""
    places = torch.arange(size)
    return torch.logical_and(starts[:, None] <= places, places < ends[:, None])


class WithoutSymbolicFloats(torch.fx.Interpreter):
    """Runs a graph with tensors for fractions of sizes, as in `2 / n`. IREE imports no others."""

    def run_node(self, n: Any) -> Any:
        args, options = self.fetch_args_kwargs_from_env(n)
        if _is_fraction(n) and n.op == "call_function":
            args = tuple(torch.ones(()) * x if isinstance(x, torch.SymInt) else x for x in args)
            return args[0] if n.target is torch.sym_float else n.target(*args)
        if any(map(_is_fraction, n.all_input_nodes)) and hasattr(n.target, "overloadpacket"):
            return getattr(n.target.overloadpacket, "Tensor", n.target)(*args, **options)
        return super().run_node(n)


def _is_fraction(node: Any) -> bool:
    return isinstance(node.meta.get("val"), torch.SymFloat)
