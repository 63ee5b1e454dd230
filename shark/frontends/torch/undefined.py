"""The operators whose answer torch leaves open on some values."""

from collections.abc import Callable
from typing import Any

import torch

from shark.frontends.torch.eager import to_numpy
from shark.frontends.watch import swamps_neighbours

aten = torch.ops.aten
Check = Callable[..., bool]  # is given the operator's arguments


def check_for(op: Any, args: Any, options: dict[str, Any]) -> tuple[str, Check] | None:
    """What could be undefined in this call, and the test of whether it is."""
    name = op.overloadpacket.__name__.strip("_")
    target = options.get("dtype")
    if name == "to_copy" and args[0].is_floating_point() and _is_integer(target):
        return "a cast of a float that its integer type cannot hold", _overflows
    if name in ("lshift", "rshift", "bitwise_left_shift", "bitwise_right_shift"):
        return "a shift by more than the type's width", _shifts_too_far
    if name == "index_put" and args[2].numel() > 1 and not any(args[3:4]):
        return "index_put writes twice to one place", _puts_twice
    if name == "scatter" and op._overloadname == "src":
        return "scatter writes twice to one place", _scatters_twice
    if name == "index_copy":
        return "index_copy writes twice to one place", lambda _, __, index, ___: _repeats(index)
    if name == "put" and not (options.get("accumulate") or any(args[3:4])):
        return "put writes twice to one place", lambda x, index, *_, **__: _repeats(
            index % x.numel()
        )
    if name in ("max_unpool2d", "max_unpool3d"):
        return "max_unpool writes twice to one place", _unpools_twice
    if name == "bucketize":
        return "bucketize has boundaries out of order", lambda _, ends, **__: _is_unsorted(ends)
    if name == "searchsorted" and options.get("sorter") is None:
        return "searchsorted has a sequence out of order", lambda ends, _, **__: _is_unsorted(ends)
    if name.startswith(("upsample_", "grid_sampler")) and "nearest" not in name:
        return "it interpolates NaN or a huge value", _is_swamped
    return None


def _is_integer(dtype: Any) -> bool:
    return bool(dtype) and not (dtype.is_floating_point or dtype.is_complex or dtype == torch.bool)


def _is_swamped(image: Any, *_: Any, **__: Any) -> bool:
    return swamps_neighbours(to_numpy(image))


def _is_unsorted(values: Any) -> bool:
    return not (values[..., :-1] <= values[..., 1:]).all()


def _overflows(values: Any, dtype: Any, **_: Any) -> bool:
    limits, wide = torch.iinfo(dtype), values.double()
    return not ((wide > float(limits.min - 1)) & (wide < float(limits.max + 1))).all()


def _shifts_too_far(values: Any, by: Any) -> bool:
    by, width = torch.as_tensor(by), 8 * torch.as_tensor(values).element_size()
    return bool(((by < 0) | (by >= width)).any())


def _puts_twice(target: Any, indices: Any, *_: Any) -> bool:
    return _repeats(aten.index(_places(target), indices))


def _scatters_twice(target: Any, axis: int, index: Any, _: Any) -> bool:
    return _repeats(_places(target).gather(axis, index))


def _unpools_twice(values: Any, indices: Any, size: Any, *_: Any) -> bool:
    """The indices of a real pool may repeat where its windows overlap, but so do the values."""
    places, order = indices.flatten(-len(size)).sort()
    written = values.flatten(-len(size)).gather(-1, order)
    return bool(((places.diff() == 0) & (written.diff() != 0)).any())


def _places(tensor: Any) -> Any:
    return torch.arange(tensor.numel()).reshape(tensor.shape)


def _repeats(places: Any) -> bool:
    return bool(places.unique().numel() < places.numel())
