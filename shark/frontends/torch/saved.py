"""torch's own files: an exported program, TorchScript, and a pickled module."""

import dataclasses
import importlib
import json
import pickle
import zipfile
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree as pytree

from shark.errors import UsageError
from shark.frontends import reference, specs
from shark.frontends.model import Native, Outputs
from shark.frontends.torch import eager
from shark.frontends.torch.model import TorchModel, call_arguments
from shark.frontends.torch.script import Unscripted
from shark.schema.inputs import TYPE_OF_DTYPE, TYPES, InputSpec
from shark.schema.source import Source
from shark.schema.tensors import Array
from shark.text import excerpt

# Where the layers and activations that a pickle may name come from.
_LAYERS = ("torch.nn.modules.", "torchvision.models.", "torchvision.ops.")
_ACTIVATIONS = ("torch.nn.functional.relu", "torch._C._nn.gelu")
_ROUNDING = 1e-4  # of the largest value: TorchScript may take a fused kernel
_LOAD_IT_YOURSELF = """\
if you trust it, write recipe.py beside it:
  import torch  # and the code that the model needs
  def make():
      model = {loading}
      return model, torch.randn(1, 3, 224, 224)  # an example of its input
then run: shark check py:recipe:make"""


def load_file(source: Source, path: Path) -> TorchModel:
    if source.kind == ".pt2":
        return SavedProgram(path)
    if not source.holds:
        raise UsageError(f"{path} was not saved by torch, or is damaged")
    return SavedScript(path) if source.kind == ".pt" else TorchModel(_pickled_module(path))


def _cannot_load(path: Path, problem: object, loading: str) -> UsageError:
    advice = _LOAD_IT_YOURSELF.format(loading=loading.format(repr(str(path))))
    return UsageError(f"{path} cannot be loaded: {excerpt(str(problem).strip(), 3)}\n{advice}")


def _pickled_module(path: Path) -> Any:
    """One that is made of torch's own layers. No other code that the pickle names is run."""
    loading = "torch.load({}, weights_only=False)"
    try:
        names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
        allowed = {name: _known_layer(name) for name in names}
        if others := sorted(name for name in names if not allowed[name]):
            raise ValueError(f"it is a pickle that would run other code than torch's: {others[0]}")
        with torch.serialization.safe_globals([(x, name) for name, x in allowed.items()]):
            module = torch.load(path, "cpu", weights_only=True)
    except (ValueError, RuntimeError, ImportError, pickle.UnpicklingError) as error:
        raise _cannot_load(path, error, loading) from error
    if not isinstance(module, torch.nn.Module):
        problem = f"it holds a {type(module).__name__}, with the model somewhere inside"
        raise _cannot_load(path, problem, loading + '["model"]')
    return module


def _known_layer(name: str) -> Any:
    if not name.startswith(_LAYERS) and name not in _ACTIVATIONS:
        return None
    module, _, attribute = name.rpartition(".")
    found = getattr(importlib.import_module(module), attribute, None)
    is_layer = isinstance(found, type) and issubclass(found, torch.nn.Module)
    return found if is_layer or name in _ACTIVATIONS else None


class SavedScript(TorchModel):
    """A TorchScript file, traced or scripted."""

    def __init__(self, path: Path) -> None:
        try:
            self.script = torch.jit.load(path, "cpu", _restore_shapes=True)
        except RuntimeError as error:
            raise UsageError(
                f"{path} cannot be loaded: {excerpt(str(error).strip(), 3)}"
            ) from error
        if not hasattr(self.script, "forward"):
            raise UsageError(f"{path} has no forward method; call its own in a py: recipe")
        if hasattr(self.script, "training"):  # a frozen one has no modes
            self.script.eval()
        super().__init__(Unscripted(self.script))
        self._names = [argument.name for argument in self.module.script_arguments]
        self._is_confirmed = False
        # A trace keeps the types and sizes of its example.
        kinds = [value.type() for value in self.script.graph.inputs()][1:]
        if all(isinstance(x, torch.TensorType) and x.sizes() is not None for x in kinds):
            types = (TYPE_OF_DTYPE[str(x.dtype()).removeprefix("torch.")] for x in kinds)
            sizes = (x.sizes() for x in kinds)
            self.fallback_spec = specs.declared(list(zip(self._names, types, sizes, strict=True)))

    def call(self, module: Any, *inputs: Any) -> Any:
        """By name, if the inputs have the names of its first arguments. Otherwise in order."""
        named = dict(zip((tensor.name for tensor in self.spec.tensors), inputs, strict=True))
        if named.keys() == set(first := self._names[: len(inputs)]):
            return module(*(named[name] for name in first))
        return module(*inputs)

    def inputs_among(self, names: Collection[str]) -> list[str]:
        return [name for name in self._names if name in names]

    def run(self, inputs: Sequence[Array]) -> Outputs:
        if not self._is_confirmed and not self._dtype:
            self._confirm(inputs)
            self._is_confirmed = True
        return super().run(inputs)

    def _confirm(self, inputs: Sequence[Array]) -> None:
        """What IREE is held to must be what TorchScript itself gives."""
        self._study_of(inputs)
        with self.keeping_state():
            torch.manual_seed(0)
            outputs = super().run(inputs)
        with eager.as_written():
            torch.manual_seed(0)
            own = pytree.tree_leaves(self.call(self.script, *map(eager.to_torch, inputs)))
        pairs = zip(filter(torch.is_tensor, own), outputs.values(), strict=True)
        if not all(reference.same(eager.to_numpy(x), y, _ROUNDING) for x, y in pairs):
            raise UsageError(
                "unsupported: the suite's reading of this TorchScript does not give its answers; "
                "give a py: recipe for the model itself"
            )

    def native(self, threads: int, device: str, tf32: bool) -> Native:
        if not self._dtype:
            self.module = self.script
        return super().native(threads, device, tf32)


def _exported_program(path: Path) -> Any:
    try:
        for name in _unknown_output_types(path):
            _stand_in_for(name)
        with path.open("rb") as file:  # by its path, torch would take only the name .pt2
            return torch.export.load(file)
    except (RuntimeError, AssertionError, zipfile.BadZipFile) as error:
        raise UsageError(
            f"{path} is not a program saved by torch.export, or it needs operators or classes "
            f"that torch lacks, which a py: recipe can import: {excerpt(str(error), 3)}"
        ) from error


def _unknown_output_types(path: Path) -> set[str]:
    """Classes such as transformers' outputs, which torch knows only once they are imported."""

    def types_in(tree: Any) -> Iterator[str]:
        if tree["type"]:
            yield tree["type"]
        for child in tree["children_spec"]:
            yield from types_in(child)

    found: set[str] = set()
    with zipfile.ZipFile(path) as archive:
        for name in (x for x in archive.namelist() if x.endswith("models/model.json")):
            calls = json.loads(archive.read(name))["graph_module"]["module_call_graph"]
            found.update(types_in(json.loads(calls[0]["signature"]["out_spec"])[1]))
    return found - {*pytree.SERIALIZED_TYPE_TO_PYTHON_TYPE, "collections.namedtuple"}


def _stand_in_for(name: str) -> None:
    """The outputs come as a dict, by the names of the class's fields if those were saved."""

    def as_dict(values: Any, context: Any) -> dict[Any, Any]:
        values = list(values)
        is_dataclass = isinstance(context, list) and context and isinstance(context[0], list)
        keys = context[0] if is_dataclass else context
        has_names = isinstance(keys, list) and len(keys) == len(values)
        return dict(zip(map(str, keys) if has_names else range(len(values)), values, strict=True))

    def flatten(_: Any) -> Any:
        raise NotImplementedError("no value ever has this class")

    kind = type(name.rpartition(".")[2], (), {})
    pytree.register_pytree_node(kind, flatten, as_dict, serialized_type_name=name)


def _ends(allowed: Any) -> tuple[int, int | None]:
    """torch writes 2 and no end for a dimension that was given no range, and runs it at 1."""
    low, high = int(allowed.lower), int(allowed.upper) if allowed.upper < 2**31 - 1 else None
    return (1, None) if (low, high) == (2, None) else (max(low, 1), high)


class SavedProgram(TorchModel):
    """A .pt2 file: an exported program, with the sizes and constants that it was saved with."""

    def __init__(self, path: Path) -> None:
        self.program = program = _exported_program(path)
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
