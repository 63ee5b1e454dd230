"""A torch module: its goldens, its export through iree-turbine, and its own speed."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree as pytree

from shark.errors import StageError
from shark.frontends import seeding, specs
from shark.frontends.model import Example, Exported, Keep, Model, Native, Outputs
from shark.frontends.torch import eager
from shark.frontends.torch.arrays import to_numpy, to_torch
from shark.schema.inputs import InputSpec
from shark.schema.tensors import Array


class _Flat(torch.nn.Module):
    """Tensors in, a flat tuple of tensors out."""

    def __init__(self, model: Any, call: Callable[..., Any]) -> None:
        super().__init__()
        self.model, self.call = model, call

    def named(self, *inputs: Any) -> dict[str, Any]:
        leaves, _ = pytree.tree_flatten_with_path(self.call(self.model, *inputs))
        return {
            pytree.keystr(path).strip("[].'") or "output": leaf
            for path, leaf in leaves
            if isinstance(leaf, torch.Tensor)
        }

    def forward(self, *inputs: Any) -> tuple[Any, ...]:
        return tuple(self.named(*inputs).values())


class TorchModel(Model):
    def __init__(
        self, module: Any, *examples: Sequence[Any], spec: InputSpec | None = None
    ) -> None:
        if not isinstance(module, torch.nn.Module):
            raise StageError(f"expected a torch.nn.Module, not {type(module).__name__}", "setup")
        for each in module.modules():  # an exported module refuses .eval()
            each.training = False
        self.module = module.cpu()
        self._drawn: set[str] = set()
        self.flat = _Flat(module, self.call)
        self.param_count = sum(parameter.numel() for parameter in module.parameters())
        self.examples = [Example([to_numpy(x).copy() for x in each]) for each in examples if each]
        self.spec = spec or self._spec_of_example()

    def call(self, module: Any, *inputs: Any) -> Any:
        return module(*inputs)

    def _spec_of_example(self) -> InputSpec:
        parameters = inspect.signature(self.module.forward).parameters.values()
        names = [each.name for each in parameters if each.kind == each.POSITIONAL_OR_KEYWORD]
        arrays = self.examples[0].inputs if self.examples else ()
        names += [f"input{index}" for index in range(len(names), len(arrays))]
        return InputSpec(tuple(map(specs.like, names, arrays)))

    def run(self, inputs: Sequence[Array]) -> Outputs:
        with eager.as_written():
            outputs = self.flat.named(*map(to_torch, inputs))
        return {name: to_numpy(tensor).copy() for name, tensor in outputs.items()}

    def run_again(self, inputs: Sequence[Array]) -> Outputs:
        with eager.Redrawing(self._drawn):
            return self.run(inputs)

    def random_operators(self) -> list[str]:
        return sorted(self._drawn)

    def keeping_state(self) -> contextlib.AbstractContextManager[None]:
        return eager.keeping_state(self.module)

    def trace(self, shape: str) -> Any:
        """The model as a torch ExportedProgram."""
        spec, sizes = self.spec, self.spec.dynamic if shape == "dynamic" else {}
        dims = {name: torch.export.Dim(name, min=min(s), max=max(s)) for name, s in sizes.items()}
        # torch.export takes a dimension of 0 or 1 for a constant, so trace the largest size.
        largest = {**spec.sizes, **{name: (max(each),) for name, each in sizes.items()}}
        inputs = self.make_valid(seeding.generate(InputSpec(spec.tensors, largest), 0))
        axes = tuple(
            {axis: dims[dim] for axis, dim in enumerate(tensor.dims) if dim in dims}
            for tensor in spec.tensors
        )
        with torch.no_grad():
            return torch.export.export(
                self.flat, tuple(map(to_torch, inputs)), dynamic_shapes=(axes,) if dims else None
            )

    def export(self, shape: str, folder: Path) -> Exported:
        from shark.frontends.torch.export import export_program

        return export_program(self.trace(shape), self.module, shape, folder)

    def tap(self, inputs: Sequence[Array], shape: str, keep: Keep) -> None:
        def hook(name: str, _layer: Any, _inputs: Any, output: Any) -> None:
            found = [x for x in pytree.tree_leaves(output) if isinstance(x, torch.Tensor)]
            keep(name, [to_numpy(tensor) for tensor in found[:1]])

        for name, layer in self.module.named_modules():
            if name:
                layer.register_forward_hook(functools.partial(hook, name))
        self.run(inputs)

    def native(self, threads: int, device: str, tf32: bool) -> Native:
        torch.set_num_threads(threads)
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = tf32
        on_gpu = device in ("cuda", "rocm") and torch.cuda.is_available()
        place = "cuda" if on_gpu else "cpu"
        self.flat.to(place)

        def call(inputs: Sequence[Array]) -> Outputs:
            with torch.inference_mode():
                outputs = self.flat.named(*(to_torch(array).to(place) for array in inputs))
                return {name: to_numpy(tensor) for name, tensor in outputs.items()}

        return Native(call, device if on_gpu else "cpu")

    def save_onnx(self, shape: str, path: Path) -> None:
        torch.onnx.export(self.trace(shape), f=path)
