"""Running a torch module as it is written: with no shortcuts, at any precision, on arrays."""

import collections
import copy
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from shark.schema.inputs import TYPE_OF_DTYPE, TYPES
from shark.schema.tensors import Array, dtype_of

_TABLES = (dict, list, collections.deque)
_LARGE_WEIGHT = 1 << 16


def to_torch(array: Array) -> Any:
    # Through bytes, since torch and NumPy have no bfloat16 or float8 in common.
    dtype = getattr(torch, array.dtype.name)
    if not array.size:
        return torch.empty(array.shape, dtype=dtype)
    raw = np.frombuffer(bytearray(array.tobytes()), np.uint8)
    return torch.from_numpy(raw).view(dtype).reshape(array.shape)


def to_numpy(tensor: Any) -> Array:
    if not isinstance(tensor, torch.Tensor):
        return np.asarray(tensor)
    dtype = dtype_of(TYPE_OF_DTYPE[str(tensor.dtype).removeprefix("torch.")])
    if not tensor.numel():
        return np.empty(tuple(tensor.shape), dtype)
    raw: Array = tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy()
    return raw.view(dtype).reshape(tuple(tensor.shape))


@contextmanager
def as_written() -> Iterator[None]:
    """Full precision, whatever a recipe has set, and none of torch's own rewrites."""
    backends: Any = torch.backends
    with torch.no_grad(), ExitStack() as restore:
        # The fast path of nn.TransformerEncoder gives zeros at padded positions.
        restore.callback(backends.mha.set_fastpath_enabled, backends.mha.get_fastpath_enabled())
        backends.mha.set_fastpath_enabled(False)
        for kernels in (backends.mkldnn.matmul, backends.mkldnn.conv, backends.mkldnn.rnn):
            restore.callback(setattr, kernels, "fp32_precision", kernels.fp32_precision)
            kernels.fp32_precision = "ieee"
        restore.enter_context(torch.compiler.set_stance("force_eager"))
        yield


@contextmanager
def keeping_state(module: Any, *, parameters: bool = True) -> Iterator[Callable[[Any], bool]]:
    """On the way out, put back the module's buffers, plain attributes and perhaps parameters.

    It gives a function that tells whether a tensor has been written to since.
    """
    saved = {
        id(x): (x, x._version, x.detach().clone())
        for x in _tensors_of(module)
        if parameters or not isinstance(x, torch.nn.Parameter)
    }

    def was_written(leaf: Any) -> bool:
        if id(leaf) not in saved:
            return False
        tensor, version, value = saved[id(leaf)]
        return bool(tensor._version != version) or not torch.equal(tensor, value)

    try:
        with keeping_attributes(module):
            yield was_written
    finally:
        for tensor, _, value in saved.values():
            if was_written(tensor):
                tensor.data = tensor.data.resize_as_(value).copy_(value)


@contextmanager
def keeping_attributes(module: Any) -> Iterator[None]:
    """On the way out, each attribute is the object that it was."""
    owners = [vars(layer) for layer in module.modules()]
    tables = [x for own in owners for x in (own, *own.values()) if isinstance(x, _TABLES)]
    contents = [copy.copy(table) for table in tables]
    try:
        yield
    finally:
        for table, content in zip(tables, contents, strict=True):
            table.clear()
            (table.update if isinstance(table, dict) else table.extend)(content)


def _tensors_of(module: Any) -> list[Any]:
    leaves = pytree.tree_leaves([vars(layer) for layer in module.modules()])
    tensors = {id(x): x for x in leaves if isinstance(x, torch.Tensor)}.values()
    return [x for x in tensors if x.layout == torch.strided and not (x.is_meta or x.is_inference())]


class Intercepting(TorchDispatchMode):
    """Is given each operator, also those within torch.cond and torch.while_loop."""

    supports_higher_order_operators = True

    def operator(self, op: Any, args: Any, options: dict[str, Any]) -> Any:
        raise NotImplementedError

    def cond(self, condition: Any, ways: Sequence[Any], operands: Sequence[Any]) -> Any:
        """`ways` has the false one first."""
        return ways[bool(condition)](*operands)

    def while_loop(self, goes_on: Any, body: Any, carried: Any, fixed: Sequence[Any]) -> Any:
        while goes_on(*carried, *fixed):
            carried = body(*carried, *fixed)
        return tuple(carried)

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op is torch.ops.higher_order.cond:
            condition, if_true, if_false, operands = args
            with self:
                return self.cond(condition, (if_false, if_true), operands)
        if op is torch.ops.higher_order.while_loop:
            with self:
                return self.while_loop(*args)
        if isinstance(op, torch._ops.HigherOrderOperator):
            return op(*args, **(kwargs or {}))
        return self.operator(op, args, dict(kwargs or {}))


class Redrawing(Intercepting):
    """Gives each random operator a new seed, even in a model that sets its own."""

    def __init__(self, drawn: set[str]) -> None:
        super().__init__()
        self.drawn = drawn

    def operator(self, op: Any, args: Any, options: dict[str, Any]) -> Any:
        if torch.Tag.nondeterministic_seeded not in op.tags:
            return op(*args, **options)
        if "generator" in options:
            options["generator"] = None
        with torch.random.fork_rng(devices=[]):
            seed = random.SystemRandom().getrandbits(32)
            before = torch.default_generator.manual_seed(seed).get_state()
            result = op(*args, **options)
            if not torch.equal(before, torch.get_rng_state()):  # attention has the tag too
                self.drawn.add(str(op.overloadpacket))
        return result


def set_up_for_timing(threads: int, device: str, tf32: bool) -> str:
    """Returns torch's name of the device, or "cpu" if it cannot reach that."""
    torch.set_num_threads(threads)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = tf32
    return "cuda" if device in ("cuda", "rocm") and torch.cuda.is_available() else "cpu"


def narrow(module: Any, element: str) -> Any:
    """Convert the module's weights, and return torch's dtype."""
    dtype = getattr(torch, TYPES[element])
    # Rotary frequencies stay in f32, as they do when transformers loads a model at a type.
    kept = {name: x for name, x in module.named_buffers() if name.endswith("inv_freq")}
    module.to(dtype)
    for name, buffer in kept.items():
        owner, _, attribute = name.rpartition(".")
        setattr(module.get_submodule(owner), attribute, buffer)
    return dtype


@contextmanager
def default_dtype(dtype: Any) -> Iterator[None]:
    """For the tensors that a model makes as it runs. None leaves it as it is."""
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype or before)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


@contextmanager
def in_f64() -> Iterator[None]:
    """Keeps every step in f64, even where a model casts to f32, as norms and softmaxes often do."""
    with default_dtype(torch.float64), _Widening():
        yield


@contextmanager
def with_wide_tensors(module: Any) -> Iterator[None]:
    """The module in f64, for one run within `in_f64`, which leaves no trace in its state.

    Large weights stay as they are: each operator widens its own, so that few are wide at a time.
    """
    recurrent = (x for x in module.modules() if isinstance(x, torch.nn.RNNBase))
    checked = {id(weight) for layer in recurrent for weight in layer.parameters()}  # for its type
    large = {id(x) for x in module.parameters() if x.numel() > _LARGE_WEIGHT} - checked
    own = [(x, x.data) for x in _tensors_of(module) if x.is_floating_point() and id(x) not in large]
    with keeping_state(module, parameters=False):
        try:
            for tensor, data in own:
                tensor.data = data.to(torch.float64, copy=True)
            yield
        finally:
            for tensor, data in own:
                tensor.data = data


class _Widening(Intercepting):
    def operator(self, op: Any, args: Any, options: dict[str, Any]) -> Any:
        if op is torch.ops.aten.embedding.default:  # few of its rows are read
            return _widen(op(*args, **options))
        wide_args, options = pytree.tree_map(_widen, (args, options))
        return op(*wide_args, **options)


def _widen(value: Any) -> Any:
    if isinstance(value, torch.Tensor) and value.is_floating_point():
        return value.double()
    return torch.float64 if isinstance(value, torch.dtype) and value.is_floating_point else value
