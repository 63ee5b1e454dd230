"""The `inputs` column: shapes, types and ranges, with named dimensions.

ids:i64[batch,seq]=0..999 scale:f32[] batch=1/3 seq=16/1..512
"""

import dataclasses
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from shark.errors import UsageError

# Our name of each element type, and NumPy's.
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
# As IREE's runtime tools write each. They count the bits of both parts of a complex number.
RUNTIME_TYPES = {name: name for name in TYPES} | {"cf32": "cf64", "cf64": "cf128"}
TYPE_OF_RUNTIME_TYPE = {theirs: ours for ours, theirs in RUNTIME_TYPES.items()}

_TENSOR = re.compile(r"(?P<name>\S+):(?P<type>\w+)\[(?P<dims>[\w,]*)\](?:=(?P<values>\S+))?")
_DIM = re.compile(r"[0-9]{1,12}|[^\W\d]\w*")
_SIZES = re.compile(
    r"(?P<name>[^\W\d]\w*)=(?P<sizes>[0-9]{1,12}(?:/[0-9]{1,12})*)(?:\.\.(?P<high>[0-9]{1,12}))?"
)
NOISE = "noise"  # asks for seeded input sets beside a row's data, and says nothing of them


@dataclass(frozen=True)
class TensorSpec:
    name: str
    type: str
    dims: tuple[int | str, ...]
    range: tuple[float, float] | None = None  # both ends included
    mask: bool = False  # ones, then zeros where the sequence is padded
    values: tuple[float | str, ...] = ()  # exactly these; a text is a formula of dimensions
    # What the suite can work out, and a cell cannot say:
    at_most: tuple[str, ...] = ()  # formulas that lower the top of the range
    distinct: int | None = None  # no value comes twice, at least along this axis
    ascending: bool = False
    is_index: bool = False  # its range is that of a table, which it may also index from the end
    # Who gave its values: the row, whose word holds; the operations that it reaches, which need
    # them; or the model's example, which shows only what is usual.
    values_by: Literal["row", "need", "example"] = field(default="example", compare=False)

    @property
    def has_values(self) -> bool:
        return bool(self.range or self.mask or self.values)


@dataclass(frozen=True)
class InputSpec:
    tensors: tuple[TensorSpec, ...] = ()
    # The sizes that each named dimension is tested at. The first is the static one.
    sizes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    formulas: Mapping[str, str] = field(default_factory=dict)  # for those that follow from others
    # For dimensions that may take any size between two ends, which are included. None is no end.
    # The others are run at their `sizes` alone.
    ranges: Mapping[str, tuple[int, int | None]] = field(default_factory=dict)

    def shape(self, tensor: TensorSpec, step: int = 0) -> tuple[int, ...]:
        """The tensor's shape with every named dimension at its `step`-th size."""
        sizes = self.sizes_at(step)
        return tuple(dim if isinstance(dim, int) else sizes[dim] for dim in tensor.dims)

    def sizes_at(self, step: int) -> dict[str, int]:
        return {name: sizes[step % len(sizes)] for name, sizes in self.sizes.items()}

    def replacing(self, tensors: Iterable[TensorSpec]) -> "InputSpec":
        """The spec with these in the place of its tensors of the same names."""
        new = {tensor.name: tensor for tensor in tensors}
        return dataclasses.replace(self, tensors=tuple(new.get(x.name, x) for x in self.tensors))

    @property
    def dynamic(self) -> dict[str, tuple[int, ...]]:
        """The named dimensions that the dynamic program leaves free, with their sizes."""
        return {x: y for x, y in self.sizes.items() if len(set(y)) > 1 or x in self.ranges}

    def allows(self, name: str, size: int) -> bool:
        """Whether the size is within the dimension's range, if it has one."""
        low, high = self.ranges.get(name, (0, None))
        return low <= size and (high is None or size <= high)

    @property
    def dynamic_steps(self) -> int:
        """At how many sizes the dynamic program is tested, with the static one."""
        return max(map(len, self.dynamic.values()), default=1)


def parse_inputs(text: str) -> InputSpec:
    tensors, sizes = list[TensorSpec](), dict[str, tuple[int, ...]]()
    ranges: dict[str, tuple[int, int | None]] = {}
    for word in re.sub(r"\[[^\]]*\]", lambda dims: dims[0].replace(" ", ""), text).split():
        if match := _SIZES.fullmatch(word):
            if match["name"] in sizes:
                raise UsageError(f"{match['name']} is given twice; list its sizes, as in n=3/8")
            listed = tuple(int(size) for size in match["sizes"].split("/"))
            if match["high"]:
                low, high = listed[-1], int(match["high"])
                listed = listed[:-1] or (low,)
                if not low <= min(listed) <= max(listed) <= high:
                    raise UsageError(
                        f"{word!r} must have its sizes within LOW..HIGH, in that order"
                    )
                if low < high:
                    ranges[match["name"]] = (low, high)
            sizes[match["name"]] = listed
        elif match := _TENSOR.fullmatch(word):
            if any(tensor.name == match["name"] for tensor in tensors):
                raise UsageError(f"the input {match['name']} is described twice")
            tensors.append(_tensor(match))
        elif word != NOISE:
            raise UsageError(
                f"{word!r} is neither a tensor, such as x:f32[batch,3] or ids:i64[1,8]=0..99, "
                "nor the sizes of a dimension, such as batch=1/3 or seq=128/1..512"
            )
    return InputSpec(tuple(tensors), sizes, ranges=ranges)


def _tensor(match: re.Match[str]) -> TensorSpec:
    aliases = {**TYPE_OF_DTYPE, **{f"u{bits}": f"ui{bits}" for bits in (8, 16, 32, 64)}}
    element = aliases.get(match["type"], match["type"])
    if element not in TYPES:
        raise UsageError(f"{element!r} is not a type; allowed: {', '.join(TYPES)}")
    dims = tuple(_dim(text) for text in match["dims"].split(",") if text)
    spec, values = TensorSpec(match["name"], element, dims), match["values"]
    if values:
        spec = dataclasses.replace(spec, values_by="row")
    if values in (None, "mask"):
        return dataclasses.replace(spec, mask=values == "mask")
    is_range = ".." in values
    try:
        numbers = tuple(map(_number, values.split(".." if is_range else "/")))
    except ValueError:
        numbers = (math.nan,)
    in_order = len(numbers) == 2 and numbers[0] <= numbers[1]
    if not all(map(math.isfinite, numbers)) or (is_range and not in_order):
        raise UsageError(
            f"{values!r} is not a range; allowed: LOW..HIGH, such as 0..99, "
            "the values themselves, such as 2/8, or mask"
        )
    if is_range:
        return dataclasses.replace(spec, range=(numbers[0], numbers[1]))
    return dataclasses.replace(spec, values=numbers)


def _dim(text: str) -> int | str:
    if not _DIM.fullmatch(text) or (text[0].isnumeric() and not text.isascii()):
        raise UsageError(f"{text!r} is not a dimension; allowed: digits, or a name such as batch")
    return int(text) if text.isdecimal() else text


def _number(text: str) -> float:
    return int(text) if re.fullmatch("-?[0-9]{1,20}", text) else float(text)


def format_inputs(spec: InputSpec) -> str:
    """As a cell."""
    words = []
    for tensor in spec.tensors:
        word = f"{tensor.name}:{tensor.type}[{','.join(map(str, tensor.dims))}]"
        if tensor.mask:
            word += "=mask"
        elif tensor.values:
            word += f"={'/'.join(map(str, tensor.values))}"
        elif tensor.range:
            word += f"={tensor.range[0]}..{tensor.range[1]}"
        words.append(word)
    used = {dim for tensor in spec.tensors for dim in tensor.dims}
    for name in filter(used.__contains__, spec.sizes):
        low, high = spec.ranges.get(name, (0, None))
        span = [] if high is None else [f"{low}..{high}"]
        words.append(f"{name}={'/'.join([*map(str, spec.sizes[name]), *span])}")
    return " ".join(words)


def element_bytes(element: str) -> int:
    bits = int(re.findall(r"\d+", element)[0])
    return max(1, bits // 8) * (2 if element.startswith("c") else 1)
