"""Other ways to write a convolution and a max-pool, for the `export` column.

Each works with the channels last, where IREE's loops are vectorised. The compiler cancels the
transposes between one such layer and the next.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch._prims_common import suggest_memory_format
from torch.nn import functional

# Winograd's F(2, 3) gives two outputs for four products, in place of six. It rounds no worse than
# the plain sum. F(4, 3) is a quarter faster again, and its error is over six times as large.
_OF_INPUTS = ((1, 0, -1, 0), (0, 1, 1, 0), (0, -1, 1, 0), (0, 1, 0, -1))
_OF_WEIGHTS = ((1, 0, 0), (0.5, 0.5, 0.5), (0.5, -0.5, 0.5), (0, 0, 1))
_OF_PRODUCTS = ((1, 1, 1, 0), (0, 1, -1, -1))
# With fewer channels the transforms cost too much, and with fewer tiles the larger weights do.
_LEAST_CHANNELS, _LEAST_TILES = 32, 16
_LARGEST_WINDOW = 49

Pair = Sequence[int]


def suits_winograd(
    image: Any,
    weight: Any,
    bias: Any = None,
    stride: Pair = (1,),
    padding: Pair | str = (0,),
    dilation: Pair = (1,),
    groups: int = 1,
) -> bool:
    if not _has_fixed_size(image) or image.dtype != torch.float32:
        return False
    if weight.shape[2:] != (3, 3) or {*stride, *dilation, groups} != {1}:
        return False
    tiles = math.prod(math.ceil(size / 2) for size in _output_size(image, padding))
    return min(weight.shape[:2]) >= _LEAST_CHANNELS and tiles >= _LEAST_TILES


def winograd(
    image: Any,
    weight: Any,
    bias: Any = None,
    stride: Pair = (1,),
    padding: Pair | str = (0,),
    *_: Any,
) -> Any:
    """A 3x3 convolution as 16 matrix products, one for each place in a 4x4 tile of the image."""
    height, width = _output_size(image, padding)
    top, left = _margins(padding)
    down, across = math.ceil(height / 2), math.ceil(width / 2)
    margins = (0, 0, left, left + width % 2, top, top + height % 2)
    tiles = functional.pad(image.permute(0, 2, 3, 1), margins)
    tiles = _mixed(_OF_INPUTS, [tiles[:, _every(2, at, down)] for at in range(4)], 0)
    tiles = _mixed(_OF_INPUTS, [tiles[:, :, :, _every(2, at, across)] for at in range(4)], 1)

    kernels = _mixed(_OF_WEIGHTS, weight.permute(2, 3, 0, 1).unbind(0), 0)
    kernels = _mixed(_OF_WEIGHTS, kernels.unbind(1), 1)

    products = tiles.flatten(2, 4).flatten(0, 1) @ kernels.flatten(0, 1).mT
    products = products.reshape(*tiles.shape[:-1], weight.size(0))
    result = _mixed(_OF_PRODUCTS, products.unbind(0), 3)
    result = _mixed(_OF_PRODUCTS, result.unbind(0), 4)  # batch, down, 2, across, 2, channel
    result = result.flatten(3, 4).flatten(1, 2)[:, :height, :width]
    return _laid_out_like(image, result if bias is None else result + bias)


def is_small_pool(
    image: Any,
    window: Pair,
    stride: Pair = (),
    padding: Pair = (0,),
    dilation: Pair = (1,),
    ceil_mode: bool = False,
) -> bool:
    plain = {*dilation} == {1} and not ceil_mode and image.is_floating_point()
    return plain and _has_fixed_size(image) and math.prod(_both(window)) <= _LARGEST_WINDOW


def sliced_pool(image: Any, window: Pair, stride: Pair = (), padding: Pair = (0,), *_: Any) -> Any:
    """A max-pool as the greatest of a few slices."""
    slices = _slices(image, window, stride or window, padding, -torch.inf)
    return _laid_out_like(image, functools.reduce(torch.maximum, slices))


def is_small_depthwise(
    image: Any,
    weight: Any,
    bias: Any = None,
    stride: Pair = (1,),
    padding: Pair = (0,),
    dilation: Pair = (1,),
    groups: int = 1,
) -> bool:
    if not _has_fixed_size(image) or image.dtype != torch.float32 or {*dilation} != {1}:
        return False
    is_depthwise = groups > 1 and weight.shape[:2] == (groups, 1)
    return is_depthwise and math.prod(weight.shape[2:]) <= _LARGEST_WINDOW


def sliced_depthwise(
    image: Any, weight: Any, bias: Any = None, stride: Pair = (1,), padding: Pair = (0,), *_: Any
) -> Any:
    """A depthwise convolution as a weighted sum of a few slices."""
    slices = _slices(image, weight.shape[2:], stride, padding, 0.0)
    terms = map(torch.mul, slices, weight.flatten(1).T.unbind(0))
    result = functools.reduce(torch.add, terms)
    return _laid_out_like(image, result if bias is None else result + bias)


def _slices(image: Any, window: Pair, stride: Pair, padding: Pair, border: float) -> list[Any]:
    """For each place in a sliding window, all that passes under it."""
    (high, wide), (step_down, step_across), (top, left) = map(_both, (window, stride, padding))
    padded = functional.pad(image.permute(0, 2, 3, 1), (0, 0, left, left, top, top), value=border)
    down = (padded.size(1) - high) // step_down + 1
    across = (padded.size(2) - wide) // step_across + 1
    return [
        padded[:, _every(step_down, row, down), _every(step_across, column, across)]
        for row in range(high)
        for column in range(wide)
    ]


def _mixed(matrix: Sequence[Sequence[float]], parts: Sequence[Any], axis: int) -> Any:
    """The matrix times the parts, along a new axis. Written so, it is one elementwise dispatch."""
    rows = torch.arange(len(matrix)).reshape(-1, *[1] * (parts[0].dim() - axis))
    terms = []
    for column, part in zip(zip(*matrix, strict=True), parts, strict=True):
        # torch lets a decomposition hold no constant tensor, so the column is computed.
        factors = [(rows == row) * float(value) for row, value in enumerate(column) if value]
        terms.append(part.unsqueeze(axis) * functools.reduce(torch.add, factors))
    return functools.reduce(torch.add, terms)


def _laid_out_like(image: Any, result: Any) -> Any:
    """Channels first again, with the strides that torch gives: a later `view` may need them."""
    return result.permute(0, 3, 1, 2).contiguous(memory_format=suggest_memory_format(image))


def _every(step: int, start: int, count: int) -> slice:
    return slice(start, start + step * (count - 1) + 1, step)


def _has_fixed_size(image: Any) -> bool:
    return bool(image.dim() == 4) and all(isinstance(size, int) for size in image.shape[1:])


def _both(sizes: Pair) -> tuple[int, int]:
    """One number stands for the height and the width."""
    return sizes[0], sizes[-1]


def _margins(padding: Pair | str) -> tuple[int, int]:
    return _both([int(padding == "same")] if isinstance(padding, str) else padding)


def _output_size(image: Any, padding: Pair | str) -> tuple[int, int]:
    top, left = _margins(padding)
    return image.size(2) + 2 * top - 2, image.size(3) + 2 * left - 2
