"""Arrays to and from an entry's raw tensor files."""

import functools
import io
import mmap
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shark.errors import StageError
from shark.schema.entry import Tensor
from shark.schema.inputs import TYPE_OF_DTYPE, TYPES, element_bytes

Array = NDArray[Any]

BLOCK_ELEMENTS = 1 << 18
_MAPPED_BYTES = 32 << 20


def in_numpy(element: str) -> bool:
    """Whether NumPy itself, and so `.npy`, has this element type."""
    return not element.startswith(("bf", "f8"))


def dtype_of(element: str) -> np.dtype[Any]:
    if not in_numpy(element):
        import ml_dtypes  # noqa: F401  (registers its types with NumPy)
    return np.dtype(TYPES[element])


def type_of(array: Array) -> str:
    return _type_of(array.dtype)


@functools.cache  # NumPy is slow to tell a type's name
def _type_of(dtype: np.dtype[Any]) -> str:
    if dtype.name not in TYPE_OF_DTYPE:
        raise StageError(f"unsupported: tensors of type {dtype}")
    return TYPE_OF_DTYPE[dtype.name]


def widened(array: Array) -> Array:
    """Floats as f64. Integers stay."""
    if array.dtype.kind in "iub":
        return array
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def is_float(element: str) -> bool:
    return element[0] in "fb"


def is_wider(element: str, other: str) -> bool:
    """Whether both are floats or both integers, and the first has more bits."""
    plain = all(name != "i1" and name[0] != "c" for name in (element, other))
    return (
        plain
        and is_float(element) == is_float(other)
        and element_bytes(element) > element_bytes(other)
    )


def describe(element: str, shape: Iterable[int | str]) -> str:
    return f"{element}[{','.join(map(str, shape))}]"


def save(folder: Path, file: str, name: str, array: Array) -> Tensor:
    tensor = Tensor(name, type_of(array), array.shape, file)
    array.astype(array.dtype.newbyteorder("<"), copy=False).tofile(folder / file)
    return tensor


def load(folder: Path, tensor: Tensor) -> Array:
    """A large array is mapped, and so is read-only."""
    dtype = dtype_of(tensor.type)
    with io.FileIO(os.path.join(folder, tensor.file)) as file:  # noqa: PTH118  (a path is slow)
        if os.fstat(file.fileno()).st_size < _MAPPED_BYTES:  # np.fromfile takes five times as long
            return np.frombuffer(bytearray(file.readall()), dtype).reshape(tensor.shape)
        return np.asarray(np.memmap(file, dtype, "r")).reshape(tensor.shape)


def load_npy(path: Path) -> Array:
    return np.asarray(np.load(path, "r" if path.stat().st_size >= _MAPPED_BYTES else None))


def blocks(*arrays: Array) -> Iterator[tuple[Array, ...]]:
    """Arrays of one size, a stretch of their elements at a time, in C order.

    A mapped array's pages are given back on the way, so that it is never in memory whole.
    """
    flat = [array.reshape(-1) for array in arrays]
    for start in range(0, flat[0].size, BLOCK_ELEMENTS):
        yield tuple(each[start : start + BLOCK_ELEMENTS] for each in flat)
        for array in arrays:
            _release(array)


def _release(array: Array) -> None:
    owner: Any = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if isinstance(owner, mmap.mmap):
        owner.madvise(mmap.MADV_DONTNEED)
