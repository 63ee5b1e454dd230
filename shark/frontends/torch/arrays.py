"""Between torch's tensors and NumPy's arrays."""

from typing import Any

import numpy as np
import torch

from shark.schema.inputs import TYPE_OF_DTYPE
from shark.schema.tensors import Array, dtype_of


def to_torch(array: Array) -> Any:
    # Through bytes, since torch and NumPy have no bfloat16 or float8 in common.
    dtype = getattr(torch, array.dtype.name)
    if not array.size:
        return torch.empty(array.shape, dtype=dtype)
    raw = np.frombuffer(bytearray(array.tobytes()), np.uint8)
    return torch.from_numpy(raw).view(dtype).reshape(array.shape)


def to_numpy(tensor: Any) -> Array:
    if not isinstance(tensor, torch.Tensor):
        return np.asarray(tensor)
    dtype = dtype_of(TYPE_OF_DTYPE[str(tensor.dtype).removeprefix("torch.")])
    if not tensor.numel():
        return np.empty(tuple(tensor.shape), dtype)
    raw: Array = tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy()
    return raw.view(dtype).reshape(tuple(tensor.shape))
