"""Exporting a call that uses autograd, which torch.export cannot follow."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.fx.experimental import proxy_tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

from shark.errors import SharkError, StageError
from shark.frontends.proven import same_answers
from shark.frontends.torch import backward, eager
from shark.schema.tensors import Array
from shark.text import excerpt

Named = Callable[..., Mapping[str, Any]]  # tensors in, tensors out by their names
_DERIVING = (torch.autograd.grad, torch.autograd.backward, torch.Tensor.backward)
_USE_GRAD = (
    "for a loss's gradients, return the loss and end the source with #grad, or use grad=True"
)


class Unexpected(BaseException):  # a model's own `except Exception` must not catch it
    """A call takes derivatives itself."""


class Noticing(TorchFunctionMode):
    """Stops a call at its first derivative, unless that is `expected`."""

    def __init__(self, expected: bool) -> None:
        super().__init__()
        self._expected = expected

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _DERIVING and not self._expected:  # torch.func calls these too
            raise Unexpected
        return func(*args, **(kwargs or {}))


def require_no_state(module: Any, call: Named, inputs: Sequence[Array]) -> None:
    answers = []
    with eager.keeping_state(module), eager.as_written(), recording(module):
        for _ in range(2):
            with torch.random.fork_rng(devices=[]):  # a random model is refused as that
                outputs = call(*map(eager.to_torch, inputs))
            answers.append([eager.to_numpy(tensor).copy() for tensor in outputs.values()])
    if not same_answers(*answers):
        raise StageError(
            "the model is refused, since gradients are exported without state, "
            "and its second call gives another answer than its first",
            "setup",
            advice=[
                "pass state and updated weights in and out, and call zero_grad() before backward()",
                _USE_GRAD,
            ],
        )


def require_no_lost_gradient(
    program: Any, inputs: Sequence[Array], wanted: Mapping[str, Array]
) -> None:
    """Autograd takes a weight that a trace has lost for an unused one, with a gradient of zero."""
    with eager.as_written():
        found = program.module()(*map(eager.to_torch, inputs))
    for (name, own), tensor in zip(wanted.items(), found, strict=True):
        if own.any() and not tensor.any():
            raise StageError(
                f'the model is refused, since its export gives zeros for "{name}"',
                "setup",
                advice=[
                    "it must reach its weights as attributes of its modules, and not otherwise"
                ],
            )


@contextlib.contextmanager
def recording(module: Any) -> Iterator[None]:
    """With autograd on, and no `.grad` left behind for the next call."""
    try:
        with torch.inference_mode(False), torch.enable_grad():
            yield
    finally:
        module.zero_grad()


class _Caller(torch.nn.Module):
    def __init__(self, module: Any, call: Callable[..., Any]) -> None:
        super().__init__()
        self.module, self.call = module, call

    def forward(self, *inputs: Any) -> Any:
        return self.call(*inputs)


def call_with(module: Any, own: Mapping[str, Any], call: Callable[..., Any], *inputs: Any) -> Any:
    """With these tensors in the place of the module's parameters or buffers of their names."""
    replaced = {f"module.{name}": tensor for name, tensor in own.items()}
    return torch.func.functional_call(_Caller(module, call), replaced, inputs)


def in_plain_operators(module: Any, call: Named, inputs: Sequence[Any]) -> tuple[Any, ...]:
    """Within an export: note the operators that the call and autograd run, and then run those.

    Both traces share their symbols for sizes, so the export knows all that the call assumed.
    """
    own = dict([*module.named_parameters(), *module.named_buffers()])

    def pure(stored: Sequence[Any], given: Sequence[Any]) -> tuple[Any, ...]:
        copies = {
            name: x.detach().requires_grad_() if own[name].requires_grad else x.clone()
            for name, x in zip(own, stored, strict=True)
        }
        outputs = call_with(module, copies, call, *(x.detach() for x in given))
        return tuple(tensor.detach() for tensor in outputs.values())

    stored = [tensor.detach() for tensor in own.values()]
    try:
        with (
            proxy_tensor.disable_proxy_modes_tracing(),
            # The export would note torch.func's own steps, beside the operators that they run.
            proxy_tensor._temp_remove_pre_dispatch_torch_function_mode(),
            _without_fused_kernels(),
            eager.keeping_attributes(module),
        ):
            traced = proxy_tensor.make_fx(pure, backward.rules())(stored, list(inputs))
    except SharkError:
        raise
    except Exception as error:
        raise StageError(
            f"torch cannot trace the model's gradients: {excerpt(str(error), 2)}",
            "setup",
            advice=[
                "its Python must not branch on a tensor's values, and it must reach its weights "
                "through the module",
                _USE_GRAD,
            ],
        ) from error
    return tuple(backward.WithoutSymbolicFloats(traced).run(stored, list(inputs)))


@contextlib.contextmanager
def _without_fused_kernels() -> Iterator[None]:
    """Those for attention and LSTMs are the CPU's own, and hand their backward a workspace."""
    with sdpa_kernel(SDPBackend.MATH), torch.backends.mkldnn.flags(False, None, None, None):
        yield
