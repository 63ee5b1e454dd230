"""Running a torch module as it is written: no shortcuts, and nothing left over from a run."""

import copy
import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode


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
def keeping_state(module: Any) -> Iterator[None]:
    """On the way out, put back the module's parameters, buffers and plain attributes."""
    owners = [vars(layer) for layer in module.modules()]
    tables = [x for own in owners for x in (own, *own.values()) if isinstance(x, dict | list)]
    contents = [copy.copy(table) for table in tables]
    tensors = {id(x): x for x in pytree.tree_leaves(owners) if isinstance(x, torch.Tensor)}
    values = [(x, x.detach().clone()) for x in tensors.values() if not x.is_meta]
    try:
        yield
    finally:
        for table, content in zip(tables, contents, strict=True):
            if isinstance(table, list):
                table[:] = content
            else:
                table.clear()
                table.update(content)
        for tensor, value in values:
            if tensor.layout == torch.strided and not torch.equal(tensor, value):
                tensor.data = tensor.data.resize_as_(value).copy_(value)


class Redrawing(TorchDispatchMode):
    """Gives each random operator a new seed, even in a model that sets its own."""

    def __init__(self, drawn: set[str]) -> None:
        super().__init__()
        self.drawn = drawn

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        options = dict(kwargs or {})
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
