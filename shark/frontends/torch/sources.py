"""The kinds of source that load into torch."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree as pytree

from shark.errors import UsageError
from shark.frontends import specs
from shark.frontends.inputs import draw
from shark.frontends.model import Model, call_recipe, options_of
from shark.frontends.torch import eager
from shark.frontends.torch.model import TorchModel, call_arguments
from shark.schema.inputs import TYPES, InputSpec, TensorSpec
from shark.schema.source import Source


def load(source: Source, path: Path) -> Model:
    torch.manual_seed(0)
    if source.is_file and source.kind != "hf":
        return SavedProgram(path)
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


def _ends(allowed: Any) -> tuple[int, int | None]:
    """torch writes 2 and no end for a dimension that was given no range, and runs it at 1."""
    low, high = int(allowed.lower), int(allowed.upper) if allowed.upper < 2**31 - 1 else None
    return (1, None) if (low, high) == (2, None) else (max(low, 1), high)


class SavedProgram(TorchModel):
    """A .pt2 file: an exported program, with the sizes and constants that it was saved with."""

    def __init__(self, path: Path) -> None:
        try:
            self.program = program = torch.export.load(path)
        except RuntimeError as error:
            raise UsageError(f"{path} is not a program saved by torch.export: {error}") from error
        if not program.example_inputs:
            raise UsageError(f"{path} must be saved with its example inputs")
        module = program.module()
        positional, keyword = program.example_inputs
        example = call_arguments(module.forward, positional, keyword, torch.is_tensor)
        super().__init__(module, example)
        self.spec = self._declared()

    def _declared(self) -> InputSpec:
        """Each symbol takes its example's size, then the nearest other that its range allows."""
        user_inputs = self.program.graph_signature.user_inputs
        nodes = (x for x in self.program.graph.nodes if x.name in user_inputs)
        values = [x.meta["val"] for x in nodes if torch.is_tensor(x.meta.get("val"))]
        tensors, sizes, derived = [], dict[str, tuple[int, ...]](), {}
        for tensor, value in zip(self.spec.tensors, values, strict=True):
            dims = list(tensor.dims)
            for axis, dim in enumerate(value.shape):
                if isinstance(dim, torch.SymInt) and dim.node.expr.free_symbols:
                    dims[axis] = name = specs.dim_name(str(dim))
                    if not dim.node.expr.is_Symbol:
                        derived[name] = str(dim)
                    sizes |= self._sizes(dim.node.expr, int(tensor.dims[axis]), sizes)
            tensors.append(dataclasses.replace(tensor, dims=tuple(dims)))
        ranges = {
            str(symbol): _ends(allowed)
            for symbol, allowed in self.program.range_constraints.items()
            if str(symbol) in sizes and symbol.is_Symbol
        }
        return specs.resized(InputSpec(tuple(tensors), sizes, derived, ranges), {})

    def _sizes(
        self, expression: Any, size: int, known: dict[str, Any]
    ) -> dict[str, tuple[int, ...]]:
        import sympy

        symbol = next((x for x in expression.free_symbols if str(x) not in known), None)
        if symbol is None:
            return {}
        others = {x: known[str(x)][0] for x in expression.free_symbols if str(x) in known}
        now = int(sympy.solve(expression.subs(others) - size, symbol)[0])
        allowed = self.program.range_constraints.get(symbol)
        return {str(symbol): (now, now + 1 if allowed is None or now < allowed.upper else now - 1)}

    def convert(self, dtype: str) -> None:
        """Its graph spells out the type of each tensor that it makes or casts."""
        super().convert(dtype)
        new = getattr(torch, TYPES[dtype])
        for node in self.module.graph.nodes:
            node.args, node.kwargs = pytree.tree_map(
                lambda x: new if x is torch.float32 else x, (node.args, node.kwargs)
            )
        self.module.recompile()
