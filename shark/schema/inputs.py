"""The `inputs` column: shapes, types and ranges, with named dimensions.

ids:i64[batch,seq]=0..999 scale:f32[] batch=1/3 seq=16/9
"""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from shark.errors import UsageError

# IREE's name of each element type, and NumPy's.
TYPES = {
    "i1": "bool",
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"ui{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "bf16": "bfloat16",
    "f8E4M3FN": "float8_e4m3fn",
    "f8E4M3FNUZ": "float8_e4m3fnuz",
    "f8E5M2": "float8_e5m2",
    "f8E5M2FNUZ": "float8_e5m2fnuz",
    "cf32": "complex64",
    "cf64": "complex128",
}
TYPE_OF_DTYPE = {dtype: name for name, dtype in TYPES.items()}

_TENSOR = re.compile(r"(?P<name>\S+):(?P<type>\w+)\[(?P<dims>[\w,]*)\](?:=(?P<values>\S+))?")
_SIZES = re.compile(r"(?P<name>[A-Za-z_]\w*)=(?P<sizes>\d+(?:/\d+)*)")


@dataclass(frozen=True)
class TensorSpec:
    name: str
    type: str
    dims: tuple[int | str, ...]
    range: tuple[float, float] | None = None  # both ends included
    mask: bool = False  # ones, then zeros where the sequence is padded


@dataclass(frozen=True)
class InputSpec:
    tensors: tuple[TensorSpec, ...] = ()
    # The sizes that each named dimension is tested at. The first is the static one.
    sizes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)

    def shape(self, tensor: TensorSpec, step: int = 0) -> tuple[int, ...]:
        """The tensor's shape with every named dimension at its `step`-th size."""
        return tuple(
            dim if isinstance(dim, int) else self.sizes[dim][step % len(self.sizes[dim])]
            for dim in tensor.dims
        )

    @property
    def dynamic(self) -> dict[str, tuple[int, ...]]:
        """The named dimensions that take more than one size."""
        return {name: sizes for name, sizes in self.sizes.items() if len(set(sizes)) > 1}


def parse_inputs(text: str) -> InputSpec:
    tensors, sizes = [], {}
    for word in re.sub(r"\[[^\]]*\]", lambda dims: dims[0].replace(" ", ""), text).split():
        if match := _SIZES.fullmatch(word):
            sizes[match["name"]] = tuple(int(size) for size in match["sizes"].split("/"))
        elif match := _TENSOR.fullmatch(word):
            tensors.append(_tensor(match))
        else:
            raise UsageError(
                f"{word!r} is neither a tensor, such as x:f32[batch,3] or ids:i64[1,8]=0..99, "
                "nor the sizes of a dimension, such as batch=1/3"
            )
    return InputSpec(tuple(tensors), sizes)


def _tensor(match: re.Match[str]) -> TensorSpec:
    aliases = {**TYPE_OF_DTYPE, **{f"u{bits}": f"ui{bits}" for bits in (8, 16, 32, 64)}}
    element = aliases.get(match["type"], match["type"])
    if element not in TYPES:
        raise UsageError(f"{element!r} is not a type; allowed: {', '.join(TYPES)}")
    dims = tuple(int(dim) if dim.isdigit() else dim for dim in match["dims"].split(",") if dim)
    values = match["values"]
    if values in (None, "mask"):
        return TensorSpec(match["name"], element, dims, mask=values == "mask")
    try:
        low, high = (_number(end) for end in values.split(".."))
    except ValueError:
        low, high = math.nan, math.nan
    if not -math.inf < low <= high < math.inf:
        raise UsageError(f"{values!r} is not a range; allowed: LOW..HIGH, such as 0..99, or mask")
    return TensorSpec(match["name"], element, dims, (low, high))


def _number(text: str) -> float:
    return int(text) if text.lstrip("-").isdigit() else float(text)


def element_bytes(element: str) -> int:
    bits = int(re.findall(r"\d+", element)[0])
    return max(1, bits // 8) * (2 if element.startswith("c") else 1)
