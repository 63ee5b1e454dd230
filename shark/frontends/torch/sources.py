"""The kinds of source that load into torch."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch

from shark.errors import UsageError
from shark.frontends.model import Model, call_recipe, options_of
from shark.frontends.torch.calibration import calibrate
from shark.frontends.torch.model import TorchModel
from shark.frontends.torch.saved import SavedProgram
from shark.schema.inputs import InputSpec, TensorSpec
from shark.schema.source import Source


def load(source: Source, path: Path) -> Model:
    torch.manual_seed(0)
    if source.is_file:
        return SavedProgram(path)
    if source.scheme == "py":
        return TorchModel(*call_recipe(source))
    if source.scheme in ("hf", "config"):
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
    return InputSpec((TensorSpec("image", "f32", ("batch", *size)),), {"batch": (1, 2)})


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
