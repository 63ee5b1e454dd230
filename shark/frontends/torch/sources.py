"""The kinds of source that load into torch."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch

from shark.errors import UsageError
from shark.frontends.inputs import draw
from shark.frontends.model import Model, call_recipe, options_of
from shark.frontends.torch import eager
from shark.frontends.torch.model import TorchModel
from shark.frontends.torch.saved import load_file
from shark.schema.inputs import InputSpec, TensorSpec
from shark.schema.source import Source


def load(source: Source, path: Path) -> Model:
    torch.manual_seed(0)
    if source.is_file and source.kind != "hf":
        return load_file(source, path)
    if source.scheme == "py":
        return TorchModel(*call_recipe(source))
    if source.kind in ("hf", "config"):
        from shark.frontends.torch.transformers import load_transformer

        model: TorchModel = load_transformer(source, path)
    else:
        model = _timm(source, path) if source.scheme == "timm" else _torchvision(source)
    if source.seeded:
        calibrate(model)
    return model


class _Timm(TorchModel):
    def processor(self) -> Callable[..., Mapping[str, Any]]:
        import timm

        transform = timm.data.create_transform(**timm.data.resolve_model_data_config(self.module))
        return lambda images, return_tensors: {"image": transform(images)[None].numpy()}


def _image_spec(size: tuple[int, ...]) -> InputSpec:
    image = TensorSpec("image", "f32", ("batch", *size))
    return InputSpec((image,), {"batch": (1, 2)}, ranges={"batch": (1, None)})


def _torchvision(source: Source) -> TorchModel:
    import torchvision

    if source.name not in torchvision.models.list_models():
        raise UsageError(f"torchvision has no model {source.name!r}")
    module = torchvision.models.get_model(source.name, **options_of(source))
    return TorchModel(module, spec=_image_spec((3, 224, 224)))


def _timm(source: Source, path: Path) -> TorchModel:
    import timm

    if not timm.is_model(source.name):
        raise UsageError(f"timm has no model {source.name!r}")
    weights = {} if source.seeded else {"checkpoint_path": str(path / "model.safetensors")}
    module = timm.create_model(source.name, **weights, **options_of(source))
    return _Timm(module, spec=_image_spec(module.pretrained_cfg["input_size"]))


def calibrate(model: TorchModel) -> None:
    """Give seeded weights a scale at which every layer shows in the outputs.

    Fresh networks hide faults: logits near 1e-11, zero biases, layer scales of 1e-6.
    """

    def to_unit_scale(layer: Any, _: Any, output: Any) -> Any:
        if not isinstance(output, torch.Tensor):  # as from a router that extends Linear
            return output
        scale = output.std().clamp(min=1e-12)
        for parameter in layer.parameters(recurse=False):
            parameter /= scale
        return output / scale

    layers = list(model.module.modules())
    with torch.no_grad():
        for parameter in model.module.parameters():
            if parameter.numel() and parameter.min() == parameter.max():
                parameter += 0.1 * torch.randn_like(parameter)
        scaled = (torch.nn.Linear, torch.nn.Conv1d, torch.nn.Conv2d)
        hooks = [x.register_forward_hook(to_unit_scale) for x in layers if isinstance(x, scaled)]
        for layer in layers:
            if isinstance(layer, torch.nn.modules.batchnorm._BatchNorm):
                layer.training, layer.momentum = True, 1.0
        with eager.as_written():
            model.named(*map(eager.to_torch, model.make_valid(draw.calibration_batch(model.spec))))
    for hook in hooks:
        hook.remove()
    for layer in layers:
        layer.training = False
