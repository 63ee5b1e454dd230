"""A torch module as an ExportedProgram, with its state and with what it assumes of its sizes."""

import functools
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import sympy
import torch
from torch.utils import _pytree as pytree
from torch.utils._sympy.printers import PythonPrinter

from shark.frontends.proven import Guard, Ranges
from shark.frontends.torch import eager
from shark.schema.inputs import InputSpec
from shark.schema.tensors import Array

Forward = Callable[..., Sequence[Any]]  # tensors in, tensors out


@dataclass(frozen=True, eq=False)
class Slot:
    """An attribute that a call gives new tensors, or whose tensors it changes."""

    name: str
    table: dict[str, Any]  # the one of its module's tables that holds it
    initial: Any  # a tensor, or any nesting of them
    carried: bool = True  # False if no answer depends on it

    @property
    def key(self) -> str:
        return self.name.rpartition(".")[2]


class _Root(torch.nn.Module):
    """What is exported. torch drops an assignment to an attribute, so the state is kept here."""

    def __init__(self, model: Any, call: Forward, slots: Sequence[Slot]) -> None:
        super().__init__()
        self.model = model
        # In a closure, since torch.export would take their tensors for constants of this module.
        self.call, self.slots = call, lambda: slots
        for slot in slots:
            for name, tensor in buffers_of(slot).items():
                self.register_buffer(name, tensor.detach().clone())

    def forward(self, *inputs: Any) -> tuple[Any, ...]:
        own = {slot: slot.table.get(slot.key) for slot in self.slots()}
        for slot in own:
            copies = [getattr(self, name).clone() for name in buffers_of(slot)]
            slot.table[slot.key] = pytree.tree_structure(slot.initial).unflatten(copies)
        outputs = tuple(self.call(*inputs))
        for slot, before in own.items():
            if slot.carried:
                updated = pytree.tree_leaves(slot.table[slot.key])
                for name, tensor in zip(buffers_of(slot), updated, strict=True):
                    getattr(self, name).copy_(tensor)
            slot.table[slot.key] = before
        return outputs


def buffers_of(slot: Slot) -> dict[str, Any]:
    """Its first tensors, by their names in the program."""
    stem = slot.name.replace(".", "/")
    return {f"state/{stem}/{n}": x for n, x in enumerate(pytree.tree_leaves(slot.initial))}


def trace(module: Any, call: Forward, slots: Sequence[Slot], inputs: Sequence[Array]) -> Any:
    """For these sizes alone."""
    return _export(_Root(module, call, slots), inputs, None)


def _export(root: _Root, inputs: Sequence[Array], shapes: Any) -> Any:
    with torch.no_grad(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The tensor attribute")  # state.py has seen to those
        return torch.export.export(root, tuple(map(eager.to_torch, inputs)), dynamic_shapes=shapes)


class DynamicTrace:
    """For any sizes of the spec's dynamic dimensions that torch can prove it right for."""

    def __init__(
        self,
        module: Any,
        call: Forward,
        slots: Sequence[Slot],
        inputs: Sequence[Array],
        spec: InputSpec,
    ) -> None:
        self._spec = spec
        self._names: dict[Any, str] = {}  # of torch's symbols. Each axis has one of its own
        self._shapes: Any = None  # torch's ShapeEnv

        def tied_call(*tensors: Any) -> Sequence[Any]:
            self._tie(tensors)
            return call(*tensors)

        free = spec.dynamic
        axes: tuple[Any, ...] = tuple(
            {axis: torch.export.Dim.AUTO for axis, dim in enumerate(tensor.dims) if dim in free}
            for tensor in spec.tensors
        )
        axes += (None,) * (len(inputs) - len(axes))  # parameters that are inputs
        self.program = _export(_Root(module, tied_call, slots), inputs, (axes,))

    def _tie(self, tensors: Sequence[Any]) -> None:
        """Tell torch which axes have one name."""
        first: dict[str, Any] = {}
        for described, tensor in zip(self._spec.tensors, tensors, strict=False):
            for dim, size in zip(described.dims, tensor.shape, strict=True):
                if isinstance(size, torch.SymInt):
                    self._names[size.node.expr], self._shapes = str(dim), size.node.shape_env
                    torch._check(first.setdefault(str(dim), size) == size)

    def guards(self) -> list[Guard]:
        """All so far: lowering the program may add some."""
        named = {own: sympy.Symbol(name, integer=True) for own, name in self._names.items()}
        found = []
        for guard in self._shapes.guards:
            if guard.expr.free_symbols <= named.keys():
                condition = guard.expr.xreplace(named)
                if condition is not sympy.true:
                    text = _Printer().doprint(condition).replace("math.", "")
                    found.append(Guard(text, _place(guard.sloc.framework_loc)))
        return found

    def ranges(self) -> Ranges:
        found: Ranges = {}
        for name in self._spec.dynamic.keys() - self._spec.formulas.keys():
            low, high = self._spec.ranges.get(name, (1, None))
            for symbol in (x for x in self._names if self._names[x] == name):
                proven = self._shapes.var_to_range[symbol]
                low = max(low, int(proven.lower)) if proven.lower > 2 else low  # it assumes 2
                if isinstance(proven.upper, sympy.Integer):
                    high = min(int(proven.upper), high or int(proven.upper))
            found[name] = (max(low, 1), high)
        return {name: found[name] for name in self._spec.dynamic if name in found}

    @functools.cached_property
    def _module(self) -> Any:
        return self.program.module(check_guards=False)

    def call(self, inputs: Sequence[Array]) -> list[Array]:
        """Raises if a tensor has another shape than the program declares, as IREE is told."""
        sizes = {
            dim: size
            for tensor, array in zip(self._spec.tensors, inputs, strict=False)
            for dim, size in zip(tensor.dims, array.shape, strict=True)
        }
        values = {symbol: sympy.Integer(sizes[name]) for symbol, name in self._names.items()}
        with eager.as_written(), eager.keeping_state(self._module, parameters=False):
            outputs = _CheckingShapes(self._module, values).run(*map(eager.to_torch, inputs))
            return [eager.to_numpy(tensor).copy() for tensor in outputs]


class _CheckingShapes(torch.fx.Interpreter):
    def __init__(self, module: Any, values: Mapping[Any, Any]) -> None:
        super().__init__(module)
        self._values = values

    def run_node(self, n: Any) -> Any:
        result, declared = super().run_node(n), n.meta.get("val")
        if torch.is_tensor(result) and torch.is_tensor(declared):
            for size, dim in zip(result.shape, declared.shape, strict=True):
                wanted = dim if isinstance(dim, int) else dim.node.expr.xreplace(self._values)
                if isinstance(wanted, int | sympy.Integer) and wanted != size:
                    raise ValueError(f"{n.name} has a size of {size}, not {wanted}")
        return result


class _Printer(PythonPrinter):
    """Writes a guard in the arithmetic that formulas of dimensions have."""

    def _print_Pow(self, expr: Any) -> str:
        base, exponent = expr.args
        return "*".join([f"({self.doprint(base)})"] * int(exponent))

    def _print_Float(self, expr: Any) -> str:
        return f"({sympy.Rational(expr)})"

    def _print_ToFloat(self, expr: Any) -> str:
        return f"({self.doprint(expr.args[0])})"

    def _print_TruncToInt(self, expr: Any) -> str:
        return f"floor({self.doprint(expr.args[0])})"


def _place(frame: Any) -> str:
    """Empty for a line of torch or of this file."""
    file = Path(getattr(frame, "filename", "<>"))
    is_own = file.is_relative_to(Path(torch.__file__).parent) or file == Path(__file__)
    return "" if is_own or file.name.startswith("<") else f"{file.name}:{frame.lineno}"
