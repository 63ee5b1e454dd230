"""Tensors as iree-run-module's flags give them: written out, or in a file."""

import math
import re
from pathlib import Path

import numpy as np

from shark.errors import UsageError
from shark.frontends.data.arrays import (
    as_type,
    read_npy,
    read_raw,
    require_file,
)
from shark.schema.inputs import TYPE_OF_RUNTIME_TYPE
from shark.schema.tensors import Array, describe, dtype_of, type_of

_TYPES = {theirs.lower(): ours for theirs, ours in TYPE_OF_RUNTIME_TYPE.items()}
_TYPES |= {f"si{n}": f"i{n}" for n in (8, 16, 32, 64)}
_TENSOR = re.compile(r"(?P<dims>(?:\d+x)*)(?P<type>[a-z]\w*)(?:=(?P<content>.*))?")


class ValueReader:
    """Reads the values of one flag in turn: `+file` goes on where the last value of it ended."""

    def __init__(self) -> None:
        self.ends: dict[Path, int] = {}  # each file that was read, and where its last value ended

    def read(self, text: str, folder: Path) -> list[Array]:
        """One array, or for `*file.npy` all that are left in it."""
        if text.startswith(("@", "+", "*")):
            path = folder / text[1:]
            if not _is_npy(path):
                raise UsageError(f"a raw file needs its shape and type, as in 2x3xf32={text}")
            if text[0] != "*":
                return [self._from_file(text, folder)]
            arrays = []
            while self.ends.get(path, 0) < require_file(path).stat().st_size:
                arrays.append(self._from_file(text, folder))
            return arrays
        match = _TENSOR.fullmatch(text)
        if not match:
            raise UsageError(
                f"expected a tensor, such as 2xf32=1 2, f32=3, 2xbf16=@raw.bin or @x.npy, "
                f"found {text[:60]!r}"
            )
        shape = _shape(match["dims"].split("x")[:-1])
        element, content = _TYPES.get(match["type"].lower()), (match["content"] or "").strip()
        if not element:
            allowed = ", ".join(TYPE_OF_RUNTIME_TYPE)
            raise UsageError(f"{match['type']!r} is not a type; allowed: {allowed}")
        if re.match(r"@|\+(?![\d.]+(e[+-]?\d+)?(\s|,|$))", content):
            return [self._from_file(content, folder, element, shape)]
        return [_literal(content, element, shape)]

    def require_all_read(self) -> None:
        """IREE ignores the rest of a raw file, though that is how a wrong type or shape shows."""
        for path, end in self.ends.items():
            if not _is_npy(path) and (size := path.stat().st_size) != end:
                raise UsageError(f"{path} is too long: expected {end} bytes, found {size}")

    def _from_file(
        self, text: str, folder: Path, element: str = "", shape: tuple[int, ...] = ()
    ) -> Array:
        path = require_file(folder / text[1:])
        with path.open("rb") as file:
            file.seek(0 if text[0] == "@" else self.ends.get(path, 0))
            if _is_npy(path):
                array = read_npy(file, str(path))
            else:
                what = f"{path}, as {describe(element, shape)},"
                array = read_raw(file, dtype_of(element), math.prod(shape), what).reshape(shape)
            self.ends[path] = file.tell()
        if element:
            array = as_type(array, element)
            wanted, found = describe(element, shape), describe(type_of(array), array.shape)
            if wanted != found:
                raise UsageError(f"expected {wanted} in {path}, found {found}")
        return array


def _is_npy(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def _shape(dims: list[str]) -> tuple[int, ...]:
    # NumPy can describe no array beyond these, even an empty one.
    if len(dims) > 64 or len("".join(dims)) > 99 or math.prod(int(x) or 1 for x in dims) >= 1 << 58:
        raise UsageError(f"the shape {'x'.join(dims)[:60]} is too large for a tensor")
    return tuple(map(int, dims))


def _literal(content: str, element: str, shape: tuple[int, ...]) -> Array:
    """No value stands for zeros, and one value for every element."""
    words = re.findall(r"[^\s,\[\]]+", content) or ["0"]
    if len(words) not in (1, math.prod(shape)):
        raise UsageError(
            f"expected {math.prod(shape)} values for {describe(element, shape)}, found {len(words)}"
        )
    values = np.array([_number(word, element) for word in words], dtype_of(element))
    return values.reshape(shape) if len(words) > 1 else np.broadcast_to(values[0], shape)


def _number(word: str, element: str) -> object:
    dtype = dtype_of(element)
    try:
        if dtype.kind == "b":
            return {"0": False, "1": True, "false": False, "true": True}[word]
        if dtype.kind in "iu":
            whole, limits = int(word, 16 if "0x" in word else 10), np.iinfo(dtype)
            if dtype.kind == "i" and limits.max < whole < 1 << limits.bits:
                whole -= 1 << limits.bits  # IREE's integers are signless
            return dtype.type(whole)
        with np.errstate(over="ignore"):
            value = dtype.type(float(word))
        if math.isfinite(float(word)) and not np.isfinite(value):
            raise OverflowError
        return value
    except (KeyError, ValueError, OverflowError):
        raise UsageError(f"expected a value of type {element}, found {word[:60]!r}") from None
