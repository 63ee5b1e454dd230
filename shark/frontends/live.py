"""A model that the Python API was given, which only this process can see."""

import inspect
import os
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shark.errors import UsageError
from shark.frontends.model import Model, with_gradients


@dataclass(frozen=True)
class LiveModel:
    model: Any  # a torch module, a function, or the path of an ONNX file
    framework: str
    example: Sequence[Any]
    named: Mapping[str, Any]
    grad: bool

    @property
    def name(self) -> str:
        own = getattr(self.model, "__name__", type(self.model).__name__)
        return re.sub(r"\W", "", own) + ("#grad" if self.grad else "")

    def load(self) -> Model:
        model: Model
        if self.framework == "torch":
            from shark.frontends.torch.functions import private_copy
            from shark.frontends.torch.model import TorchModel

            model = TorchModel(private_copy(self.model), self.example, keywords=self.named)
        elif self.framework == "jax":
            from shark.frontends.jax.model import JaxModel

            model = JaxModel(self.model, self.example, self.named)
        else:
            from shark.frontends.onnx.sources import with_example

            given: Sequence[Any] = [self.named] if self.named else self.example
            model = with_example(Path(self.model), given)
        return with_gradients(model, self.framework) if self.grad else model


def is_source(model: Any) -> bool:
    return isinstance(model, str | os.PathLike)


def is_array(value: Any) -> bool:
    """Or any nesting that holds one."""
    return any(hasattr(leaf, "shape") for leaf in _leaves(value))


def _leaves(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        value = list(value.values())
    return (
        [x for each in value for x in _leaves(each)] if isinstance(value, list | tuple) else [value]
    )


def live_model(
    model: Any, example: Sequence[Any], named: Mapping[str, Any], framework: str, grad: bool
) -> LiveModel:
    """Refuses what is no model, and arguments that the model does not take."""
    if is_source(model):
        _require_arrays(named)
        if framework != "onnx" or not Path(model).is_file():
            raise UsageError(
                "example arrays go with a module, a function or an ONNX file; use inputs= or data="
            )
        if example and named:
            raise UsageError("give an ONNX file's example in order or by keyword, and not both")
    else:
        framework = _framework_of(model, [example, named], framework)
        if named:
            example, named = _in_order(model, example, named)
    return LiveModel(model=model, framework=framework, example=example, named=named, grad=grad)


def _framework_of(model: Any, arguments: Any, said: str) -> str:
    torch = sys.modules.get("torch")
    if torch and isinstance(model, torch.nn.Module):
        return "torch"
    homes = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    if not callable(model) or inspect.isclass(model) or homes & {"keras", "tensorflow"}:
        raise UsageError(
            f"expected a torch module, a function or a path, not {type(model).__name__}; "
            "save any other model, and give its path"
        )
    if said not in ("", "torch", "jax"):
        raise UsageError(f"a function must be in torch or jax, not {said}; use a py: recipe")
    has_tensors = torch and any(map(torch.is_tensor, _leaves(arguments)))
    return said or ("torch" if has_tensors or (torch and "jax" not in sys.modules) else "jax")


def _in_order(
    model: Any, example: Sequence[Any], named: Mapping[str, Any]
) -> tuple[Sequence[Any], Mapping[str, Any]]:
    """The same call, with its arguments in the order of the model's own."""
    signature = inspect.signature(getattr(model, "forward", model))
    _require_arrays({name: x for name, x in named.items() if name not in signature.parameters})
    try:
        bound = signature.bind(*example, **named)
    except TypeError as error:
        names = ", ".join(signature.parameters)
        raise UsageError(f"the example does not fit the model's ({names}): {error}") from error
    return bound.args, bound.kwargs


def _require_arrays(named: Mapping[str, Any]) -> None:
    """A model with **kwargs would swallow a misspelt option."""
    for name, value in named.items():
        if not is_array(value):
            raise UsageError(f"{name!r} is neither an option nor an argument of the model")
