"""Arrays as they are read from .npy and .npz files, and arranged against a model's signature.

The reader knows the types that NumPy writes and cannot read back.
"""

import ast
import math
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import numpy as np

from shark.errors import UsageError
from shark.schema.inputs import TYPE_OF_DTYPE
from shark.schema.tensors import Array, describe, dtype_of
from shark.text import scaled

# How NumPy writes the types of ml_dtypes. The other fp8 types all become V1: see `as_type`.
_NAMELESS = {"<V2": "bf16", "|V2": "bf16", "<f1": "f8E5M2", "|f1": "f8E5M2"}
_LFS_POINTER = b"version https://git-lfs"
_MAX_MADE_BYTES = 1 << 30  # of a tensor that a few words describe
# np.savez calls its positional arguments arr_N.
_NUMBERED = {"input": r"(?:input|arr)_(\d+)", "output": r"output_(\d+)"}


def printable(text: object) -> str:
    """With the bytes of a file's name that are not UTF-8 as escapes."""
    return os.fsencode(str(text)).decode(errors="backslashreplace")


def is_lfs_pointer(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_LFS_POINTER)) == _LFS_POINTER


def require_file(path: Path) -> Path:
    if path.is_symlink() and not path.exists():
        raise UsageError(f"{path} is a link to {path.readlink()}, which does not exist")
    if not path.exists():
        raise UsageError(f"the file {path} does not exist")
    if not path.is_file() or not os.access(path, os.R_OK):
        raise UsageError(f"{path} is not a file that can be read")
    if is_lfs_pointer(path):
        raise UsageError(f"{path} is a Git LFS pointer; fetch its content with git lfs pull")
    return path


def require_small(shape: Sequence[int], dtype: np.dtype[Any]) -> None:
    """For a tensor whose values are in no file."""
    if math.prod(shape) * dtype.itemsize > _MAX_MADE_BYTES:
        wanted = describe(TYPE_OF_DTYPE[dtype.name], shape)
        raise UsageError(f"{wanted} is over {_MAX_MADE_BYTES >> 30} GiB: give it in a file")


def filled(array: Array) -> Array:
    """A splat takes no memory as it is read. This fills it in, once it is known to fit."""
    if array.flags.writeable:
        return array
    require_small(array.shape, array.dtype)
    return array.copy()


def read_npy_file(path: Path) -> Array:
    with require_file(path).open("rb") as file:
        return read_npy(file, str(path))


def read_npz(path: Path, most_bytes: float = math.inf) -> dict[str, Array]:
    arrays = {}
    try:
        with zipfile.ZipFile(require_file(path)) as archive:
            if sum(member.file_size for member in archive.infolist()) > most_bytes:
                raise UsageError(f"{path} expands to more than {scaled(most_bytes, 'B')}")
            for member in archive.namelist():
                name = member.removesuffix(".npy")
                with archive.open(member) as file:
                    arrays[name] = read_npy(file, f"{name} in {path}")
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise UsageError(f"{path} is not a sound .npz: {error}") from error
    return arrays


def read_npy(file: IO[bytes], what: str) -> Array:
    """The next array of the file, in C order and this machine's byte order."""
    try:
        major, _ = np.lib.format.read_magic(file)
        length = int.from_bytes(file.read(2 if major == 1 else 4), "little")
        header = ast.literal_eval(file.read(length).decode())
        dtype, shape = _dtype(header["descr"], what), tuple(map(int, header["shape"]))
        order: Any = "F" if header["fortran_order"] else "C"
        array = read_raw(file, dtype, math.prod(shape), what).reshape(shape, order=order)
    except (ValueError, SyntaxError, LookupError, TypeError, OverflowError) as error:
        raise UsageError(f"{what} is not an array in NumPy's .npy format: {error}") from error
    return np.asarray(array, dtype.newbyteorder("="), order="C")


def read_raw(file: IO[bytes], dtype: np.dtype[Any], count: int, what: str) -> Array:
    size, content = count * dtype.itemsize, bytearray()
    # In pieces, since a wrong shape can ask for more than the machine has.
    while len(content) < size and (piece := file.read(min(size - len(content), 1 << 24))):
        content += piece
    if len(content) != size:
        raise UsageError(f"{what} is too short: expected {size} bytes, found {len(content)}")
    return np.frombuffer(content, dtype)


def _dtype(descr: Any, what: str) -> np.dtype[Any]:
    if str(descr) in _NAMELESS:
        return dtype_of(_NAMELESS[descr])
    dtype: np.dtype[Any] = np.lib.format.descr_to_dtype(descr)
    if dtype.hasobject:
        raise UsageError(
            f"{what} holds pickled objects, which could run code and are never loaded; "
            "expected an array of numbers"
        )
    if dtype.name not in TYPE_OF_DTYPE and dtype != "V1":
        raise UsageError(f"{what}: expected an array of numbers, found one of {dtype}")
    return dtype


def as_type(array: Array, element: str) -> Array:
    """The array as the model's type, if its file could not say which fp8 type it has."""
    if array.dtype != np.dtype("V1"):
        return array
    if not element.startswith("f8"):
        raise UsageError(f"expected {element}, found one-byte values of no stated type, as for fp8")
    return array.view(dtype_of(element))


@dataclass(frozen=True)
class DataSet:
    """One call."""

    label: str  # what messages call it
    function: str = ""
    # By input_N and output_N, or by the model's own names. An output may be left out.
    arrays: Mapping[str, Array] = field(default_factory=dict)
    positional: bool = False  # from a flag file, which has an order and no names
    output_count: int | None = None  # where the data says: a flag file lists every output
    follows: bool = False  # it is a later call of a flag file, and sees what the earlier ones left
    # Arrays that are still to be downloaded, by their keys.
    remote: Mapping[str, Callable[[], Array]] = field(default_factory=dict)
    timed_only: bool = False  # the data says that it has no goldens


@dataclass(frozen=True)
class Data:
    sets: tuple[DataSet, ...]
    parameters: tuple[tuple[str, Path], ...] = ()  # archives, each with its scope or ""
    files: tuple[Path, ...] = ()  # all that it was read from, and the archives
    other_flags: tuple[str, ...] = ()  # of iree-run-module, which have no effect here


def arrange(
    each: DataSet, inputs: Sequence[str], outputs: Sequence[str] | None = None
) -> tuple[list[Array], list[Array | None]]:
    """A set's inputs and goldens, in the model's order. None stands for a missing golden.

    Without `outputs`, which a model may tell only once it has run, there are only the inputs.
    """
    input_keys = _keys(each.arrays, "input", inputs, each.positional)
    given = [key for key in each.arrays if key in input_keys or _number("input", key) is not None]
    if None in input_keys or len(given) != len(inputs):
        found = [key for key in each.arrays if _number("output", key) is None]
        counted = len(found) if each.positional else _counted("array", found)
        raise UsageError(f"{each.label}: expected {_counted('input', inputs)}, found {counted}")
    arrays = [each.arrays[key] for key in input_keys if key]
    if outputs is None:
        return arrays, []
    rest = {key: array for key, array in each.arrays.items() if key not in input_keys}
    output_keys = _keys(rest, "output", outputs, each.positional)
    if each.output_count not in (None, len(outputs)):
        raise UsageError(
            f"{each.label}: expected {_counted('output', outputs)}, found {each.output_count} "
            "in --expected_output; write (ignored) for one that has no golden"
        )
    if strays := [key for key in rest if key not in output_keys]:
        raise UsageError(
            f"{each.label}: expected goldens for some of {_counted('output', outputs)}, "
            f"found {', '.join(strays)}"
        )
    return arrays, [rest[key] if key else None for key in output_keys]


def _keys(
    keys: Collection[str], role: str, names: Sequence[str], positional: bool
) -> list[str | None]:
    """For each of the model's names, the key of the array that stands for it."""
    numbered = {number: key for key in keys if (number := _number(role, key)) is not None}
    # Keras counts from input_1. Keys that look like numbers are names, if the model has them all.
    if not positional and {*numbered.values()} <= {*names}:
        numbered = {}
    named = {*keys} - {*numbered.values()}
    return [name if name in named else numbered.get(at) for at, name in enumerate(names)]


def _number(role: str, key: str) -> int | None:
    match = re.fullmatch(_NUMBERED[role], key)
    return int(match[1]) if match else None


def _counted(noun: str, names: Sequence[str]) -> str:
    listed = f" ({', '.join(names)})" if names else ""
    return f"{len(names)} {noun}{'' if len(names) == 1 else 's'}{listed}"
