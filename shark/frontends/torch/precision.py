"""A torch module at another precision: narrower for `dtype`, and in f64 for `atol=auto`."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from shark.schema.inputs import TYPES


def narrow(module: Any, element: str) -> Any:
    """Convert the module's weights, and return torch's dtype."""
    dtype = getattr(torch, TYPES[element])
    # Rotary frequencies stay in f32, as they do when transformers loads a model at a type.
    kept = {name: x for name, x in module.named_buffers() if name.endswith("inv_freq")}
    module.to(dtype)
    for name, buffer in kept.items():
        owner, _, attribute = name.rpartition(".")
        setattr(module.get_submodule(owner), attribute, buffer)
    return dtype


def wide_copy(module: Any) -> Any:
    return copy.deepcopy(module).double()


@contextmanager
def default_dtype(dtype: Any) -> Iterator[None]:
    """For the tensors that a model makes as it runs. None leaves it as it is."""
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype or before)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


@contextmanager
def in_f64() -> Iterator[None]:
    """Keeps every step in f64, even where a model casts to f32, as norms and softmaxes often do."""
    with default_dtype(torch.float64), _Widening():
        yield


class _Widening(TorchDispatchMode):
    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        wide_args, options = pytree.tree_map(_widen, (args, kwargs or {}))
        return op(*wide_args, **options)


def _widen(value: Any) -> Any:
    if isinstance(value, torch.Tensor) and value.is_floating_point():
        return value.double()
    return torch.float64 if isinstance(value, torch.dtype) and value.is_floating_point else value
