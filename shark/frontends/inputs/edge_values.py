"""The values that real use brings sooner or later, and those of the extreme ring.

An edge says what it makes of each kind of input. Inputs of another kind keep their typical values.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from shark.schema.inputs import TensorSpec
from shark.schema.tensors import Array, dtype_of, is_float

Rng = np.random.Generator
Maker = Callable[[Array, Rng], Array]  # from typical values to new ones, of their shape
# Likewise for indices, which are also given the least and the largest that are valid.
IndexMaker = Callable[[Array, Rng, int, int], Array]


@dataclass(frozen=True, kw_only=True)
class Edge:
    label: str
    floats: Maker | None = None
    integers: Maker | None = None
    indices: IndexMaker | None = None
    masks: Maker | None = None
    # Small whole numbers and halves, on which a comparison or a rounding has one right answer.
    exact: bool = False
    shared: bool = False  # inputs of one shape get the same values


def _noise(scale: float) -> Maker:
    return lambda x, rng: rng.standard_normal(x.shape).clip(-3, 3) * scale


def _between(low: float, high: float) -> Maker:
    return lambda x, rng: rng.uniform(low, high, x.shape)


def _whole(low: int, high: int) -> Maker:
    return lambda x, rng: rng.integers(low, high, x.shape, endpoint=True)


def _filled(value: float) -> Maker:
    return lambda x, rng: np.full(x.shape, value)


def _among(values: Sequence[float]) -> Maker:
    """Each of them, if there is room."""
    return lambda x, rng: rng.permutation(np.resize(rng.permutation(values), x.size)).reshape(
        x.shape
    )


def _sprinkled(*values: float) -> Maker:
    """At a few places, so that there are also results which they should leave alone."""

    def make(x: Array, rng: Rng) -> Array:
        places = rng.permutation(x.size)[: max(min(len(values), x.size), math.isqrt(x.size) // 2)]
        made = x.astype(np.float64).reshape(-1)
        made[places] = np.resize(values, len(places))
        return made.reshape(x.shape)

    return make


def _every_magnitude(x: Array, rng: Rng) -> Array:
    return np.asarray(rng.choice((-1, 1), x.shape) * 10 ** rng.uniform(-4, 2.4, x.shape))


def _in_patches(make: Maker) -> Maker:
    """Neighbours along the last two axes are equal, in twos and threes."""

    def patched(x: Array, rng: Rng) -> Array:
        values = np.asarray(make(x, rng))
        for axis in range(max(0, x.ndim - 2), x.ndim):
            if x.shape[axis] > 2:
                values = values.take(np.arange(x.shape[axis]) * 2 // 5 * 5 // 2, axis)
        return values

    return patched


def _with_zero_rows(make: Maker) -> Maker:
    """Every third row along the last axis, or a third of the values if there is one row."""

    def emptied(x: Array, rng: Rng) -> Array:
        values = np.array(make(x, rng))
        width = x.shape[-1] if x.ndim and x.size > x.shape[-1] else 1
        values.reshape(-1, width)[1::3] = 0
        return values

    return emptied


def _typical(x: Array, rng: Rng) -> Array:
    return x


def _ascending(x: Array, rng: Rng) -> Array:
    return np.linspace(-8, 8, x.size).reshape(x.shape)


def _kept_ends(padded: Callable[[int, Rng, tuple[int, ...]], Array], left: bool) -> Maker:
    """A mask whose rows have so many zeros at one end."""

    def make(x: Array, rng: Rng) -> Array:
        if not x.ndim:
            return np.asarray(left)
        kept = np.arange(x.shape[-1]) >= padded(x.shape[-1], rng, (*x.shape[:-1], 1))
        return np.broadcast_to(kept if left else kept[..., ::-1], x.shape)

    return make


def _some(length: int, rng: Rng, shape: tuple[int, ...]) -> Array:
    return rng.integers(1, max(length, 2), shape) * (length > 1)


def _all_but_one(length: int, rng: Rng, shape: tuple[int, ...]) -> Array:
    return np.full(shape, length - 1)


def _ends(x: Array, rng: Rng, low: int, high: int) -> Array:
    return _among((low, high))(x, rng)


def _ends_among_typical(x: Array, rng: Rng, low: int, high: int) -> Array:
    return _sprinkled(low, high)(x, rng)


def _from_the_end(x: Array, rng: Rng, low: int, high: int) -> Array:
    """The same places, or the first and last ones, by negative indices."""
    return x.astype(np.int64) - (high + 1)


_HALVES = _among([0, *(n / 2 for n in range(-8, 9))])
_LEFT_PADDED = _kept_ends(_some, left=True)

NEGATIVE = Edge(label="negative values", floats=_between(-3, -0.1), integers=_whole(-9, -1))
STEPS = Edge(
    label="halves, with equal neighbours and rows of zeros",
    floats=_with_zero_rows(_in_patches(_HALVES)),
    integers=_with_zero_rows(_in_patches(_whole(-4, 4))),
    exact=True,
)
HUNDREDS = Edge(label="hundreds", floats=_noise(100), integers=_whole(-300, 300))
LEFT_PADDED = Edge(label="padding on the left", masks=_LEFT_PADDED)

EDGES = (
    Edge(
        label="zeros",
        floats=_filled(0),
        integers=_filled(0),
        indices=lambda x, rng, low, high: np.full(x.shape, low),
    ),
    Edge(
        label="one value throughout",
        floats=_filled(1),
        integers=_filled(1),
        indices=lambda x, rng, low, high: np.full(x.shape, high),
        masks=_filled(1),
    ),
    Edge(label="both signs", floats=_noise(1), integers=_whole(-9, 9)),
    NEGATIVE,
    Edge(label="positive values", floats=_between(0.1, 3)),
    Edge(label="tens", floats=_noise(10), integers=_whole(-40, 40)),
    HUNDREDS,
    Edge(label="pixels", floats=_whole(0, 255), integers=_whole(0, 255)),
    Edge(label="negative hundreds", floats=_between(-300, -100)),
    Edge(label="thousandths", floats=_noise(1e-3)),
    Edge(label="small and large values together", floats=_every_magnitude),
    Edge(label="ascending values", floats=_ascending),
    Edge(label="rows of zeros", floats=_with_zero_rows(_typical)),
    STEPS,
    Edge(label="halves", floats=_HALVES, exact=True),
    Edge(label="whole numbers", floats=_whole(-2, 2), integers=_whole(-2, 2), exact=True),
    Edge(label="equal inputs", floats=_noise(1), integers=_whole(-9, 9), shared=True),
    Edge(label="first and last indices", indices=_ends),
    Edge(label="negative indices", indices=_from_the_end),
    LEFT_PADDED,
    Edge(label="padding after the first place", masks=_kept_ends(_all_but_one, left=False)),
    Edge(label="a mask with gaps", masks=_whole(0, 1)),
    Edge(label="a mask with empty rows", masks=_with_zero_rows(_typical)),
    Edge(label="an empty mask", masks=_filled(0)),
)

# For a model whose calls are slow: several edges in each set.
PACKED = (
    Edge(
        label="flat patches, rows of zeros, first and last indices, padding on the left",
        floats=_with_zero_rows(_in_patches(_noise(1))),
        integers=_with_zero_rows(_whole(-9, 9)),
        indices=_ends_among_typical,
        masks=_LEFT_PADDED,
    ),
    Edge(
        label="hundreds, negative indices",
        floats=_noise(100),
        integers=_whole(-300, 300),
        indices=_from_the_end,
    ),
)

EXTREMES = (
    Edge(label="NaN", floats=_sprinkled(math.nan)),
    Edge(label="infinity", floats=_sprinkled(math.inf)),
    Edge(label="negative infinity", floats=_sprinkled(-math.inf)),
    Edge(label="negative infinity throughout", floats=_filled(-math.inf)),
    Edge(label="negative zeros", floats=_among((-0.0, -0.0, 0, 1, -1)), exact=True),
    Edge(label="tens of thousands", floats=_noise(1e4), integers=_whole(-40_000, 40_000)),
    Edge(label="1e10", floats=_noise(1e10), integers=_whole(-(10**10), 10**10)),
    Edge(label="1e10 among usual values", floats=_sprinkled(1e10, -1e10)),
    Edge(label="1e30", floats=_noise(1e30), integers=_whole(-(2**62), 2**62)),
    Edge(label="1e-20", floats=_noise(1e-20)),
    Edge(label="subnormals", floats=_noise(1e-40)),
    Edge(
        label="indices out of range",
        indices=lambda x, rng, low, high: _sprinkled(high + 1, -high - 2, 2 * high + 5)(x, rng),
    ),
)


def at_constants(constants: Sequence[float]) -> Edge:
    """The very numbers that a model compares with, where `<` and `<=` part."""
    values = [x + step for x in constants for step in (0, 0, -1, 1)]
    make = _among(values)
    return Edge(label="the numbers that it compares with", floats=make, integers=make, exact=True)


def values_for(edge: Edge, tensor: TensorSpec, typical: Array, rng: Rng) -> Array | None:
    """None if the edge has nothing for this input. A range that the row wrote holds."""
    if tensor.values or not typical.size:
        return None
    if tensor.mask or tensor.type == "i1":
        return cast(edge.masks(typical, rng), tensor) if edge.masks else None
    if tensor.type.startswith("c"):
        if not edge.floats:
            return None
        parts = edge.floats(typical.real, rng), edge.floats(typical.imag, rng)
        return np.stack(parts, -1).astype(typical.real.dtype).view(typical.dtype)[..., 0]
    if is_float(tensor.type):
        made = edge.floats(typical, rng) if edge.floats else None
    else:
        made = _integers(edge, tensor, typical, rng)
    if made is not None and tensor.range and tensor.values_by == "row":
        made = _into(np.asarray(made), *tensor.range)
    return None if made is None else cast(made, tensor)


def _integers(edge: Edge, tensor: TensorSpec, typical: Array, rng: Rng) -> Array | None:
    info = np.iinfo(typical.dtype)
    low, high = map(int, tensor.range or (info.min, info.max))
    # An example's values may all differ by chance. If they must, `why_undefined` says so.
    is_structured = tensor.ascending or (tensor.distinct is not None and tensor.values_by == "need")
    if edge.indices is _from_the_end:
        may_index = tensor.is_index or (tensor.values_by == "example" and tensor.range and low >= 0)
        return edge.indices(typical, rng, low, high) if may_index and info.min else None
    if is_structured:  # equal places to write to have no one answer
        return None
    if edge.indices and (tensor.range or info.bits == 8):
        is_beyond = edge in EXTREMES and not tensor.is_index and tensor.values_by != "example"
        return None if is_beyond else edge.indices(typical, rng, low, high)
    if not edge.integers or tensor.is_index:
        return None
    made = np.asarray(edge.integers(typical, rng))
    if tensor.values_by == "need" and tensor.range:  # such as a divisor or a shift
        return np.where(made < 0, -1, 1) * _into(np.abs(made), low, high) if low > 0 else None
    return np.abs(made) if not info.min else made


def _into(values: Array, low: float, high: float) -> Array:
    """Those outside a range are mirrored into it if they can be, and else go to its ends."""
    is_inside = (low <= values) & (values <= high)
    mirrored_inside = (low <= -values) & (-values <= high)
    kept = np.where(mirrored_inside & ~is_inside, -values, values)
    return np.asarray(np.clip(np.nan_to_num(kept, nan=low), low, high))


def with_its_sign(values: Array, tensor: TensorSpec) -> Array | None:
    """For an input whose range has one sign, such as a logarithm's: the same magnitudes."""
    if not tensor.range or not is_float(tensor.type) or tensor.range[0] < 0 < tensor.range[1]:
        return None
    sizes = np.abs(values.astype(np.float64))
    return cast(np.where(sizes, sizes, 1) * (1 if tensor.range[0] >= 0 else -1), tensor)


def cast(values: Array, tensor: TensorSpec) -> Array:
    dtype = dtype_of(tensor.type)
    with np.errstate(all="ignore"):
        if dtype.kind in "iu":
            info = np.iinfo(dtype)
            values = np.clip(values, max(info.min, -(2**62)), min(info.max, 2**62))
        return np.asarray(values).astype(dtype)
