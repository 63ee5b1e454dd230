"""The kinds of source that load into torch."""

import dataclasses
from pathlib import Path
from typing import Any

import torch

from shark.errors import UsageError
from shark.frontends.model import Model, call_recipe, options_of
from shark.frontends.torch.calibration import calibrate
from shark.frontends.torch.model import TorchModel
from shark.schema.inputs import InputSpec, TensorSpec
from shark.schema.source import Source


def load(source: Source, path: Path) -> Model:
    torch.manual_seed(0)
    if source.is_file:
        return _saved_program(path)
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


def _image_model(module: Any, size: tuple[int, ...]) -> TorchModel:
    spec = InputSpec((TensorSpec("image", "f32", ("batch", *size)),), {"batch": (1, 2)})
    return TorchModel(module, spec=spec)


def _torchvision(source: Source) -> TorchModel:
    import torchvision

    if source.name not in torchvision.models.list_models():
        raise UsageError(f"torchvision has no model {source.name!r}")
    module = torchvision.models.get_model(source.name, **options_of(source))
    return _image_model(module, (3, 224, 224))


def _timm(source: Source, path: Path) -> TorchModel:
    import timm

    if not timm.is_model(source.name):
        raise UsageError(f"timm has no model {source.name!r}")
    weights = {} if source.seeded else {"checkpoint_path": str(path / "model.safetensors")}
    module = timm.create_model(source.name, **weights, **options_of(source))
    return _image_model(module, module.pretrained_cfg["input_size"])


def _saved_program(path: Path) -> TorchModel:
    program = torch.export.load(path)
    if not program.example_inputs or program.example_inputs[1]:
        raise UsageError(f"{path} must be saved with example inputs, all of them positional")
    model = TorchModel(program.module(), program.example_inputs[0])
    nodes = {node.name: node for node in program.graph.nodes}
    tensors, sizes = [], {}
    for spec, name in zip(model.spec.tensors, program.graph_signature.user_inputs, strict=True):
        dims: list[int | str] = []
        for dim, size in zip(nodes[name].meta["val"].shape, spec.dims, strict=True):
            if isinstance(dim, torch.SymInt) and dim.node.expr.is_Symbol:
                upper, now = program.range_constraints[dim.node.expr].upper, int(size)
                size = str(dim)
                sizes[size] = (now, now + 1 if now < upper else now - 1)
            dims.append(size)
        tensors.append(dataclasses.replace(spec, dims=tuple(dims)))
    model.spec = InputSpec(tuple(tensors), sizes)
    return model
