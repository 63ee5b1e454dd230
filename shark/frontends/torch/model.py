"""A torch module: its goldens, its export through iree-turbine, and its own speed."""

import contextlib
import dataclasses
import functools
import inspect
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from shark.errors import StageError
from shark.frontends import proven, specs
from shark.frontends.inputs.draw import draw
from shark.frontends.model import Arguments, Example, Exported, Keep, Native, Observed, Outputs
from shark.frontends.proven import at_sizes
from shark.frontends.torch import autograd, eager, state, tracing
from shark.frontends.torch.eager import to_numpy, to_torch
from shark.frontends.torch.functions import Function
from shark.frontends.torch.profile import profile_calls
from shark.frontends.torch.watching import OtherTies, Watching
from shark.frontends.worker import framework_failure
from shark.schema.inputs import InputSpec
from shark.schema.result import Trace
from shark.schema.tensors import Array, widened

_BY_KEYWORD = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


@dataclass(frozen=True)
class _Study:
    """What the first run showed."""

    slots: Sequence[tracing.Slot]
    writes_parameters: bool
    branches: Sequence[str]
    constants: Sequence[float]
    makes_choices: bool
    may_be_undefined: bool


class TorchModel(proven.TracedModel):
    differentiates = False  # its call uses autograd

    def __init__(
        self,
        module: Any,
        example: Sequence[Any] | Arguments = (),
        spec: InputSpec | None = None,
        keywords: Mapping[str, Any] | None = None,
    ) -> None:
        if inspect.isroutine(module) or isinstance(module, functools.partial):
            module = Function(module)
        if not isinstance(module, torch.nn.Module):
            found = type(module).__name__
            raise StageError(f"expected a torch.nn.Module or a function, not {found}", "setup")
        for each in module.modules():  # an exported module refuses .eval()
            each.training = False
        self.module = module.cpu()
        self._drawn: set[str] = set()
        self._dtype = None  # set if the model has been converted
        self._study: _Study | None = None
        self._overwritten: set[int] = set()
        self.param_count = sum(parameter.numel() for parameter in module.parameters())
        if keywords and not isinstance(example, Arguments):
            example = call_arguments(module.forward, tuple(example), keywords, _is_array_or_number)
        elif example and not isinstance(example, Arguments):
            example = _example_arguments(module.forward, example)
        self.arguments = example if isinstance(example, Arguments) else None
        if self.arguments:
            arrays = [to_numpy(self.arguments.leaves[at]).copy() for at in self.arguments.names]
            self.examples = [Example(arrays)]
            self.spec = InputSpec(tuple(map(specs.like, self.arguments.names.values(), arrays)))
        self.spec = spec or self.spec

    def call(self, module: Any, *inputs: Any) -> Any:
        if self.arguments:
            return self.arguments.call(module, inputs)
        names = [tensor.name for tensor in self.spec.tensors]
        parameters = inspect.signature(module.forward).parameters
        if names and all(x in parameters and parameters[x].kind in _BY_KEYWORD for x in names):
            return module(**dict(zip(names, inputs, strict=True)))
        return module(*inputs)

    def argument_names(self) -> Sequence[str]:
        parameters = inspect.signature(self.module.forward).parameters
        if self.arguments or all(tensor.name in parameters for tensor in self.spec.tensors):
            return [name for name, x in parameters.items() if x.kind == x.POSITIONAL_OR_KEYWORD]
        return ()

    def inputs_among(self, names: Collection[str]) -> list[str]:
        parameters = inspect.signature(self.module.forward).parameters
        taken = [name for name in parameters if name in names]
        return taken if taken and not self.arguments else super().inputs_among(names)

    def named(self, *inputs: Any) -> dict[str, Any]:
        with autograd.recording(self.module) if self.differentiates else contextlib.nullcontext():
            return self.outputs_of(*inputs)

    def outputs_of(self, *inputs: Any) -> dict[str, Any]:
        """The tensors among the module's outputs."""
        with eager.default_dtype(self._dtype):
            leaves, _ = pytree.tree_flatten_with_path(self.call(self.module, *inputs))
        return {
            pytree.keystr(path).strip("[].'") or "output": leaf
            for path, leaf in leaves
            if isinstance(leaf, torch.Tensor)
        }

    def _forward(self, *inputs: Any) -> tuple[Any, ...]:
        if self.differentiates:
            return autograd.in_plain_operators(self.module, self.named, inputs)
        return tuple(self.named(*inputs).values())

    def convert(self, dtype: str) -> None:
        self._dtype = eager.narrow(self.module, dtype)

    def run(self, inputs: Sequence[Array]) -> Outputs:
        self._study_of(inputs)
        tensors = [to_torch(array) for array in inputs]
        with self._for_goldens():
            outputs = self.named(*tensors)
        # A batch norm updates its statistics without raising their version.
        self._overwritten |= {
            position
            for position, (tensor, array) in enumerate(zip(tensors, inputs, strict=True))
            if tensor._version or to_numpy(tensor).tobytes() != array.tobytes()
        }
        return _on_host(outputs)

    def _study_of(self, inputs: Sequence[Array]) -> _Study:
        self._study = self._study or self._first_run(inputs)
        return self._study

    def _first_run(self, inputs: Sequence[Array]) -> _Study:
        if self.differentiates:
            with self.exporting():
                autograd.require_no_state(self.module, self.outputs_of, inputs)
        try:
            with (
                state.noting_changes(self.module) as changes,
                autograd.Noticing(self.differentiates),
            ):
                watching, outputs = self._watched(inputs, exploring=True)
        except autograd.Unexpected:
            self.differentiates = True
            return self._first_run(inputs)
        slots = []
        if changes and not self.differentiates:
            try:
                with self.exporting():
                    slots = state.slots_for(self.module, self._forward, changes, inputs)
            except Exception as error:  # other inputs would not help
                raise framework_failure(error) from error
        self.stateful = any(slot.carried for slot in slots)
        written = (leaf for change in changes for leaf in change.after.leaves)
        return _Study(
            slots=slots,
            writes_parameters=any(isinstance(leaf, torch.nn.Parameter) for leaf in written),
            branches=list(watching.branches),
            constants=watching.constants,
            makes_choices=bool(watching.choices(outputs)),
            may_be_undefined=watching.may_be_undefined,
        )

    def run_wide(self, inputs: Sequence[Array], keep: Keep | None = None) -> Outputs:
        narrow, self._dtype = self._dtype, None
        try:
            with eager.with_wide_tensors(self.module), _hooked(self.module, keep):
                tensors = [to_torch(widened(array)) for array in inputs]
                with self._for_goldens(), eager.in_f64():
                    outputs = self.named(*tensors)
                return _on_host(outputs)
        finally:
            self._dtype = narrow

    def branches(self) -> Sequence[str]:
        return self._study.branches if self._study else ()

    def compared_constants(self) -> Sequence[float]:
        return self._study.constants if self._study else ()

    def observe(self, inputs: Sequence[Array]) -> Observed:
        study = self._study_of(inputs)
        if not study.branches and not study.makes_choices:
            return Observed()
        watching, outputs = self._watched(inputs)
        return Observed(frozenset(watching.taken), watching.choices(outputs))

    def why_undefined(self, inputs: Sequence[Array]) -> str:
        if not self._study_of(inputs).may_be_undefined:
            return ""
        with self.keeping_state():
            return self._watched(inputs)[0].undefined

    def _watched(
        self, inputs: Sequence[Array], *, exploring: bool = False
    ) -> tuple[Watching, dict[str, Any]]:
        tensors = [to_torch(array) for array in inputs]
        with self._for_goldens(), Watching(tensors, exploring=exploring) as watching:
            return watching, self.named(*tensors)

    @contextlib.contextmanager
    def _for_goldens(self) -> Iterator[None]:
        with eager.as_written(), self.exporting():
            yield

    def run_with_other_ties(self, inputs: Sequence[Array]) -> Outputs:
        self._study_of(inputs)
        with OtherTies():
            return self.run(inputs)

    def overwritten_inputs(self) -> Sequence[int]:
        return sorted(self._overwritten)

    def run_again(self, inputs: Sequence[Array]) -> Outputs:
        with eager.Redrawing(self._drawn):
            return self.run(inputs)

    def random_operators(self) -> list[str]:
        return sorted(self._drawn)

    def keeping_state(self) -> contextlib.AbstractContextManager[Any]:
        parameters = not self._study or self._study.writes_parameters
        return eager.keeping_state(self.module, parameters=parameters)

    def exporting(self) -> contextlib.AbstractContextManager[None]:
        """Within which it is traced, and its goldens are made."""
        return contextlib.nullcontext()

    def _trace(self, shape: str) -> Any:
        """An ExportedProgram for the static shape, and a DynamicTrace for the other."""
        spec, slots = self.spec, self._study.slots if self._study else ()
        with self.keeping_state(), self.exporting():
            if shape == "static":
                inputs = [*self.make_valid(draw(spec, 0)), *self.parameters.values()]
                program = tracing.trace(self.module, self._forward, slots, inputs)
                if self.differentiates:
                    wanted = self.run(inputs[: len(spec.tensors)])
                    autograd.require_no_lost_gradient(program, inputs, wanted)
                return program
            # torch.export takes a dimension of 0 or 1 for a constant.
            largest = at_sizes(spec, {x: max(2, *sizes) for x, sizes in spec.dynamic.items()})
            inputs = [*self.make_valid(draw(largest, 0)), *self.parameters.values()]
            return tracing.DynamicTrace(self.module, self._forward, slots, inputs, spec)

    def _lowered(self, program: Any) -> Any:
        from shark.frontends.torch.export import lower, rewrite

        if self.choices:
            program, idle = rewrite(program, self.choices)
            self.warn(*(f"export: {choice} finds nothing to change" for choice in idle))
        return lower(program)

    def trace_dynamic(self) -> proven.Trace:
        traced = self._trace("dynamic")
        program = self._lowered(traced.program)
        return proven.Trace(program, traced.guards(), traced.ranges(), traced.call)

    def export(self, shape: str, folder: Path) -> Exported:
        from shark.frontends.torch.export import export_functions

        program = self._lowered(self._trace(shape)) if shape == "static" else self.dynamic_program()
        exported = export_functions({"main": program}, self.module, shape, folder)
        module = functools.cache(lambda: program.module(check_guards=False))

        def run(inputs: Sequence[Array]) -> list[Array]:
            with eager.as_written():
                outputs = module()(*map(to_torch, [*inputs, *self.parameters.values()]))
            return [to_numpy(tensor).copy() for tensor in outputs]

        return dataclasses.replace(exported, run=run)

    def tap(self, inputs: Sequence[Array], shape: str, keep: Keep) -> None:
        self._study_of(inputs)
        with _hooked(self.module, keep):
            self.run(inputs)

    def native(self, threads: int, device: str, tf32: bool) -> Native:
        place = eager.set_up_for_timing(threads, device, tf32)
        self.module.to(place)

        def call(inputs: Sequence[Array]) -> Outputs:
            with torch.inference_mode(not self.differentiates):
                outputs = self.named(*(to_torch(array).to(place) for array in inputs))
                return {name: to_numpy(tensor) for name, tensor in outputs.items()}

        return Native(call, device if place == "cuda" else "cpu")

    def traces(
        self, inputs: Sequence[Array], threads: int, calls: int, names_from: str
    ) -> list[Trace]:
        native = self.native(threads, "cpu", tf32=False)
        return profile_calls(self.module, lambda: native.call(inputs), calls)

    def save_onnx(self, shape: str, path: Path) -> None:
        traced = self._trace(shape)
        torch.onnx.export(traced if shape == "static" else traced.program, f=path)


def _on_host(outputs: Mapping[str, Any]) -> Outputs:
    return {name: to_numpy(tensor).copy() for name, tensor in outputs.items()}


@contextlib.contextmanager
def _hooked(module: Any, keep: Keep | None) -> Iterator[None]:
    def hook(name: str, _layer: Any, _inputs: Any, output: Any) -> None:
        found = [x for x in pytree.tree_leaves(output) if isinstance(x, torch.Tensor)]
        if keep:
            keep(name, [to_numpy(tensor).copy() for tensor in found[:1]])

    with contextlib.ExitStack() as hooks:
        for name, layer in module.named_modules():
            if name and keep:
                hooks.enter_context(layer.register_forward_hook(functools.partial(hook, name)))
        yield


def _example_arguments(forward: Callable[..., Any], example: Sequence[Any]) -> Arguments:
    """A lone mapping holds keywords, unless it is the one argument that `forward` takes."""
    parameters = inspect.signature(forward).parameters
    if len(example) == 1 and isinstance(example[0], Mapping):
        first = next(iter(parameters.values()))
        if first.name in example[0] or first.default is not first.empty or len(parameters) > 1:
            return call_arguments(forward, (), dict(example[0]), _is_array_or_number)
    return call_arguments(forward, tuple(example), {}, _is_array_or_number)


def _is_array_or_number(leaf: Any) -> bool:
    is_number = isinstance(leaf, int | float | np.generic) and not isinstance(leaf, bool)
    return is_number or isinstance(leaf, torch.Tensor | np.ndarray)


def call_arguments(
    forward: Callable[..., Any],
    positional: Sequence[Any],
    keyword: Mapping[str, Any],
    is_input: Callable[[Any], bool],
) -> Arguments:
    parameters = inspect.signature(forward).parameters.values()
    own = [each.name for each in parameters if each.kind == each.POSITIONAL_OR_KEYWORD]
    own += [f"input{index}" for index in range(len(own), len(positional))]
    found, tree = pytree.tree_flatten_with_path((positional, keyword))
    names = {}
    for position, ((_, top, *inner), leaf) in enumerate(found):
        if is_input(leaf):
            name = own[top.idx] if isinstance(top, pytree.SequenceKey) else top.key
            names[position] = ".".join([name, *(str(key).strip("[].'") for key in inner)])
    return Arguments([leaf for _, leaf in found], names, tree.unflatten)
