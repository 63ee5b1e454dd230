"""Arrays to and from an entry's raw tensor files."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shark.errors import StageError
from shark.schema.entry import Tensor
from shark.schema.inputs import TYPE_OF_DTYPE, TYPES

Array = NDArray[Any]


def in_numpy(element: str) -> bool:
    """Whether NumPy itself, and so `.npy`, has this element type."""
    return not element.startswith(("bf", "f8"))


def dtype_of(element: str) -> np.dtype[Any]:
    if not in_numpy(element):
        import ml_dtypes  # noqa: F401  (registers its types with NumPy)
    return np.dtype(TYPES[element])


def type_of(array: Array) -> str:
    if array.dtype.name not in TYPE_OF_DTYPE:
        raise StageError(f"unsupported: tensors of type {array.dtype}")
    return TYPE_OF_DTYPE[array.dtype.name]


def describe(element: str, shape: Iterable[int]) -> str:
    return f"{element}[{','.join(map(str, shape))}]"


def save(folder: Path, file: str, name: str, array: Array) -> Tensor:
    tensor = Tensor(name, type_of(array), array.shape, file)
    (folder / file).write_bytes(array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes())
    return tensor


def load(folder: Path, tensor: Tensor) -> Array:
    return np.fromfile(folder / tensor.file, dtype_of(tensor.type)).reshape(tensor.shape)
