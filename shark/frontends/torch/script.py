"""A TorchScript module as a plain one, which torch.export can trace.

Its graph is interpreted in Python, so loops are unrolled and sizes stay symbolic. torch's own
converter fails on a loop over a size, and on a scripted LSTM.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils import _pytree as pytree

from shark.errors import UsageError


@dataclass(frozen=True)
class _Scalar:
    """A number that the graph holds as a tensor, as a trace does with sizes."""

    value: Any


def _number(value: Any) -> Any:
    if isinstance(value, _Scalar):
        return value.value
    return value.item() if torch.is_tensor(value) else value


def _tensor(value: Any) -> Any:
    if not isinstance(value, _Scalar):
        return value
    is_float = isinstance(value.value, float | torch.SymFloat)
    return torch.full((), value.value, dtype=torch.float64 if is_float else torch.int64)


def _size(tensor: Any, *axis: int) -> Any:
    return _tensor(tensor).size(*axis) if axis else list(_tensor(tensor).shape)


def _divide(left: Any, right: Any, rounding: str | None = None) -> Any:
    if rounding == "trunc":
        return left // right if left >= 0 else -(-left // right)
    return left // right if rounding else left / right


# torch's own forms of these would copy a list, or fix a symbolic size.
_IN_PYTHON: dict[str, Callable[..., Any]] = {
    "prim::ListConstruct": lambda *items: list(items),
    "prim::TupleConstruct": lambda *items: items,
    "prim::DictConstruct": lambda *items: dict(zip(items[::2], items[1::2], strict=True)),
    "prim::TupleIndex": operator.getitem,
    "prim::NumToTensor": _Scalar,
    "prim::Uninitialized": lambda: None,
    "prim::unchecked_cast": lambda value: value,
    "prim::device": lambda tensor: _tensor(tensor).device,
    "aten::__getitem__": operator.getitem,
    "aten::_set_item": lambda items, key, value: operator.setitem(items, key, value) or items,
    "aten::append": lambda items, item: items.append(item) or items,
    "aten::extend": list.extend,
    "aten::insert": list.insert,
    "aten::pop": lambda items, *key: items.pop(*key),
    "aten::list": list,
    "aten::len": lambda items: items.size(0) if torch.is_tensor(items) else len(items),
    "aten::size": _size,
    "aten::numel": lambda tensor: _tensor(tensor).numel(),
    "aten::Int": lambda value: torch.sym_int(_number(value)),
    "aten::Float": lambda value: torch.sym_float(_number(value)),
    "aten::Bool": lambda value: bool(_number(value)),
    "aten::ScalarImplicit": _number,
    "aten::__is__": operator.is_,
    "aten::__isnot__": operator.is_not,
    "aten::__not__": operator.not_,
    "aten::format": lambda text, *values: text,  # only messages are made with it
    "aten::warn": lambda *_: None,
    "prim::Print": lambda *_: None,
    # Without gradients, nn.MultiheadAttention takes a fused path that only torch has.
    "aten::is_grad_enabled": lambda: True,
    "prim::requires_grad": lambda tensor: True,
}
# The same, where no operand is a tensor.
_WITHOUT_TENSORS: dict[str, Callable[..., Any]] = {
    **{f"aten::{x}": getattr(operator, x) for x in ("eq", "ne", "lt", "le", "gt", "ge")},
    "aten::add": lambda left, right, alpha=1: left + alpha * right,
    "aten::sub": lambda left, right, alpha=1: left - alpha * right,
    "aten::mul": operator.mul,
    "aten::neg": operator.neg,
    "aten::div": _divide,
    "aten::floordiv": operator.floordiv,
    "aten::floor_divide": operator.floordiv,
    "aten::remainder": operator.mod,
    "aten::slice": lambda items, start, end, step: items[start:end:step],
}
_TAKE_NUMBERS = ("add", "sub", "mul", "div", "add_", "sub_", "mul_", "div_")


class _Layer(torch.nn.Module):
    """Has the weights and layers of a TorchScript module, under the same names."""

    def __init__(self, script: Any, twins: dict[int, Any]) -> None:
        """`twins` has each weight so far, with the layer and the name of its stand-in."""
        super().__init__()
        self.script_attribute = lambda name: getattr(script, name)
        for name, tensor in script._parameters.items():
            if tensor is not None:
                _, layer, first = twins.setdefault(id(tensor), (tensor, self, name))
                own = getattr(layer, first, None)  # weights may be tied
                if own is None:
                    own = torch.nn.Parameter(tensor.detach(), tensor.is_floating_point())
                self.register_parameter(name, own)
        for name, tensor in script._buffers.items():
            self.register_buffer(name, None if tensor is None else tensor.detach().clone())
        for name, layer in script._modules.items():
            self.add_module(name, _Layer(layer, twins))


class Unscripted(_Layer):
    def __init__(self, script: Any) -> None:
        twins: dict[int, Any] = {}
        super().__init__(script, twins)
        self.script_arguments = script.forward.schema.arguments[1:]
        self.run_script = functools.partial(_run, script.inlined_graph, twins)

    def forward(self, *inputs: Any) -> Any:
        defaults = [
            x.default_value for x in self.script_arguments[len(inputs) :] if x.has_default_value()
        ]
        if len(inputs) + len(defaults) != len(self.script_arguments):
            names = ", ".join(f"{x.name}: {x.type}" for x in self.script_arguments)
            raise UsageError(f"inputs: the model takes ({names}), and was given {len(inputs)}")
        return pytree.tree_map(_tensor, self.run_script([self, *inputs, *defaults]))


def _run(graph: Any, twins: dict[int, Any], inputs: Sequence[Any]) -> Any:
    return _Call(twins).block(graph, inputs)[0]


class _Call:
    """The values of one call."""

    def __init__(self, twins: dict[int, Any]) -> None:
        self._twins = twins
        self._values: dict[int, Any] = {}

    def block(self, block: Any, inputs: Sequence[Any]) -> list[Any]:
        self._values.update(zip((x.unique() for x in block.inputs()), inputs, strict=True))
        for node in block.nodes():
            results = self._node(node, [self._values[x.unique()] for x in node.inputs()])
            self._values.update(zip((x.unique() for x in node.outputs()), results, strict=False))
        return [self._values[x.unique()] for x in block.outputs()]

    def _node(self, node: Any, operands: list[Any]) -> Sequence[Any]:
        match node.kind():
            case "prim::Constant":
                return [_constant(node.output().toIValue())]
            case "prim::GetAttr":
                return [self._attribute(operands[0], node.s("name"))]
            case "prim::SetAttr":
                setattr(operands[0], node.s("name"), _tensor(operands[1]))
                return []
            case "prim::ListUnpack" | "prim::TupleUnpack":
                return list(operands[0])
            case "prim::If":
                then, otherwise = node.blocks()
                return self.block(then if operands[0] else otherwise, [])
            case "prim::Loop":
                return self._loop(next(node.blocks()), *operands)
            case "prim::RaiseException":
                raise ValueError(operands[0])
        result = _operate(node, operands)
        return result if node.outputsSize() > 1 else [result]

    def _loop(self, body: Any, most: int, goes_on: bool, *carried: Any) -> Sequence[Any]:
        trip, values = 0, list(carried)
        while goes_on and trip < most:
            goes_on, *values = self.block(body, [trip, *values])
            trip += 1
        return values

    def _attribute(self, layer: Any, name: str) -> Any:
        def stand_in(value: Any) -> Any:
            return getattr(*self._twins[id(value)][1:]) if id(value) in self._twins else value

        if name in {*layer._parameters, *layer._buffers, *layer._modules, *vars(layer)}:
            return getattr(layer, name)
        return pytree.tree_map(stand_in, layer.script_attribute(name))  # as an LSTM's weights


def _constant(value: Any) -> Any:
    if torch.is_tensor(value) and not value.dim() and value.dtype in (torch.int64, torch.float64):
        with torch.utils._python_dispatch._disable_current_modes(), torch._C.DisableTorchFunction():
            return _Scalar(value.item())
    return value


def _operate(node: Any, operands: list[Any]) -> Any:
    kind = node.kind()
    if kind in _IN_PYTHON:
        return _IN_PYTHON[kind](*operands)
    if kind in _WITHOUT_TENSORS and not any(map(torch.is_tensor, operands)):
        result = _WITHOUT_TENSORS[kind](*map(_number, operands))
        return _Scalar(result) if any(isinstance(x, _Scalar) for x in operands) else result
    if node.schema() == "(no schema)":
        raise UsageError(
            f"unsupported: the TorchScript has {kind}; give a py: recipe for the model itself"
        )
    schema = torch._C.parse_schema(node.schema())
    namespace, name = schema.name.split("::")
    if name in _TAKE_NUMBERS and isinstance(operands[1], _Scalar):
        operands[1] = operands[1].value
    given = list(zip(schema.arguments, pytree.tree_map(_tensor, operands), strict=True))
    overloads = getattr(getattr(torch.ops, namespace), name)
    return getattr(overloads, schema.overload_name or "default")(
        *(value for argument, value in given if not argument.kwarg_only),
        **{argument.name: value for argument, value in given if argument.kwarg_only},
    )
