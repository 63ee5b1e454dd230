"""A plain function of tensors, as a module."""

import copy
import inspect
import types
from collections.abc import Callable
from typing import Any

import torch
from torch.utils import _pytree as pytree

_HOLD_WEIGHTS = (torch.nn.Module, torch.Tensor, torch.optim.Optimizer)


class Function(torch.nn.Module):
    """The modules that the function names are this module's own."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.forward = function
        for name, value in _used_by(function).items():
            if isinstance(value, torch.nn.Module):
                self._modules[name] = value


def _used_by(function: Callable[..., Any]) -> dict[str, Any]:
    if inspect.ismethod(function):
        return {"self": function.__self__}
    if not inspect.isfunction(function):
        return {}
    found = inspect.getclosurevars(function)
    return {
        name: value
        for name, value in {**found.globals, **found.nonlocals}.items()
        if any(isinstance(leaf, _HOLD_WEIGHTS) for leaf in pytree.tree_leaves(value))
    }


def private_copy(model: Any) -> Any:
    """Of a module, or of a function with the modules that it names. An export changes them."""
    if not inspect.isfunction(model):
        return copy.deepcopy(model)
    own = copy.deepcopy(_used_by(model))
    cells = zip(model.__code__.co_freevars, model.__closure__ or (), strict=True)
    copied = types.FunctionType(
        model.__code__,
        {**model.__globals__, **own},
        argdefs=model.__defaults__,
        closure=tuple(types.CellType(own[name]) if name in own else cell for name, cell in cells),
    )
    copied.__kwdefaults__, copied.__dict__ = model.__kwdefaults__, model.__dict__
    return copied
