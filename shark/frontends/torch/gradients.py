"""#grad for torch: autograd gives the goldens, and its operators are exported."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from shark.errors import UsageError
from shark.frontends import gradients
from shark.frontends.model import Outputs
from shark.frontends.torch import autograd
from shark.frontends.torch.eager import to_numpy
from shark.frontends.torch.model import TorchModel
from shark.schema.tensors import Array


def with_gradients(model: TorchModel) -> TorchModel:
    """The model itself, which keeps all that its kind of source knows of its inputs."""
    model.__class__ = type("WithGradients", (_Gradients, type(model)), {})
    model.differentiates = True
    return model


class _Gradients(gradients.Differentiated, TorchModel):
    """It takes the values of its parameters after its inputs, or else uses its own."""

    def _trained(self) -> dict[str, Any]:
        """Frozen parameters are left out, unless all are."""
        floats = {x: y for x, y in self.module.named_parameters() if y.is_floating_point()}
        return {x: y for x, y in floats.items() if y.requires_grad} or floats

    @functools.cached_property
    def parameters(self) -> Mapping[str, Array]:  # type: ignore[override]
        return {f"params.{name}": to_numpy(x) for name, x in self._trained().items()}

    def convert(self, dtype: str) -> None:
        super().convert(dtype)
        vars(self).pop("parameters", None)

    def run_with(self, inputs: Sequence[Array], parameters: Sequence[Array]) -> Outputs:
        return super(gradients.Differentiated, self).run([*inputs, *parameters])

    def outputs_of(self, *tensors: Any) -> dict[str, Any]:
        count, trained = len(self.spec.tensors), self._trained()
        values = tensors[count:] or map(_in_default_type, trained.values())
        leaves = {x: y.detach().requires_grad_() for x, y in zip(trained, values, strict=True)}
        inputs = list(tensors[:count])
        if not trained:
            leaves = self._float_inputs(inputs)
            inputs = [
                leaves.get(x.name, y).clone()
                for x, y in zip(self.spec.tensors, inputs, strict=True)
            ]
        own = leaves if trained else {}
        outputs = autograd.call_with(self.module, own, super().outputs_of, *inputs)
        floats = {name: x for name, x in outputs.items() if x.is_floating_point()}
        ramp = functools.partial(torch.arange, dtype=torch.float32, device=inputs[0].device)
        loss = gradients.loss_of(floats, ramp, _at_least_f32)
        if not loss.requires_grad:
            raise UsageError(
                "#grad found no gradient: the model's outputs are detached from its parameters"
            )
        found = torch.autograd.grad(loss, list(leaves.values()), materialize_grads=True)
        named = zip(map(gradients.name_of, leaves), found, strict=True)
        return {gradients.LOSS: loss.detach(), **dict(named)}

    def _float_inputs(self, inputs: Sequence[Any]) -> dict[str, Any]:
        """What a model without parameters is differentiated by."""
        pairs = zip(self.spec.tensors, inputs, strict=True)
        floats = {x.name: y.detach().requires_grad_() for x, y in pairs if y.is_floating_point()}
        if not floats:
            raise UsageError("#grad needs parameters or float inputs, and the model has neither")
        return floats

    def save_onnx(self, shape: str, path: Path) -> None:
        raise UsageError("#grad has no route to ONNX")


def _in_default_type(parameter: Any) -> Any:
    """The f64 reference leaves large weights narrow, and their gradients would be too."""
    return parameter.double() if torch.get_default_dtype() == torch.float64 else parameter


def _at_least_f32(tensor: Any) -> Any:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))
