"""#grad for JAX: jax.value_and_grad, by the weights that a function is given or closes over."""

import collections
import contextlib
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from shark.errors import UsageError
from shark.frontends import gradients
from shark.frontends.jax import sizes, tracing
from shark.frontends.jax.model import JaxModel
from shark.frontends.model import Outputs
from shark.schema.tensors import Array, type_of

# Only these calls are opened: the others carry rules for their derivatives.
_JIT = {"jit": tracing.CALLS["jit"]}


def with_gradients(model: JaxModel) -> JaxModel:
    return _Gradients(model)


class _Gradients(gradients.Differentiated, JaxModel):
    """It takes the values of its parameters after its inputs, or else uses its own."""

    def __init__(self, model: JaxModel) -> None:
        super().__init__(self._loss_and_gradients)
        self._model, self.spec, self.examples = model, model.spec, model.examples
        self._given = model.weights()

    @functools.cached_property
    def _enclosed(self) -> dict[str, Array]:
        """The weights that it closes over, unless it is given any."""
        if self._given:
            return {}
        traced, _ = self._trace(sizes.signature(self.spec, {}))
        return _named_constants(traced, self._model.traced_function)

    @functools.cached_property
    def parameters(self) -> Mapping[str, Array]:  # type: ignore[override]
        own = {name: np.asarray(x) for name, x in (self._given or self._enclosed).items()}
        if self._dtype is None:
            return own
        return {name: tracing.cast(x, self._dtype) for name, x in own.items()}

    def convert(self, dtype: str) -> None:
        own_types = [type_of(array) for array in self.parameters.values()]
        super().convert(dtype)
        self._own_types += own_types
        del self.parameters

    def run_with(self, inputs: Sequence[Array], parameters: Sequence[Array]) -> Outputs:
        return JaxModel.run(self, [*inputs, *parameters])

    def _named(self, *inputs: Any) -> dict[str, Any]:
        own = self.parameters.values() if len(inputs) == len(self.spec.tensors) else ()
        return super()._named(*inputs, *map(jnp.asarray, own))

    def _loss_and_gradients(self, *arrays: Any) -> dict[str, Any]:
        names = [*(tensor.name for tensor in self.spec.tensors), *self.parameters]
        named = dict(zip(names, arrays, strict=True))
        varied = list(self.parameters) or [x for x in named if tracing.is_float(named[x])]
        if not varied:
            raise UsageError("#grad needs weights or float inputs, and the function has neither")

        def loss(values: Sequence[Any]) -> Any:
            every = named | dict(zip(varied, values, strict=True))
            outputs = self._outputs([every[x.name] for x in self.spec.tensors], every)
            floats = {name: x for name, x in outputs.items() if tracing.is_float(x)}
            return gradients.loss_of(floats, _ramp, _at_least_f32)

        value, found = jax.value_and_grad(loss)([named[name] for name in varied])
        pairs = zip(map(gradients.name_of, varied), found, strict=True)
        return collections.OrderedDict([(gradients.LOSS, value), *pairs])

    def _outputs(self, inputs: Sequence[Any], weights: Mapping[str, Any]) -> dict[str, Any]:
        if not self._enclosed:
            return self._model.call_with(inputs, weights)
        kinds = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in inputs]
        traced, names = self._trace(kinds)
        unused, constants = dict(self._enclosed), []
        for constant in traced.consts:  # one that is made from a size is not always there
            name = next((x for x in unused if _is_same(unused[x], constant)), "")
            constants.append(weights[name] if unused.pop(name, None) is not None else constant)
        results = jax.core.eval_jaxpr(traced.jaxpr, constants, *inputs)
        return dict(zip(names, results, strict=True))

    def _trace(self, kinds: Sequence[Any]) -> tuple[core.ClosedJaxpr, list[str]]:
        """A jaxpr whose constants are all that the function closes over, and its outputs' names."""
        trace = jax.make_jaxpr(lambda *x: self._model.call_with(x, {}), return_shape=True)
        with jax.disable_jit(False):
            nested, outputs = trace(*kinds)
            opened = jax.make_jaxpr(
                lambda *x: tracing.replay(nested, x, tracing.unchanged, calls=_JIT)
            )
            return opened(*kinds), list(outputs)


def _named_constants(traced: core.ClosedJaxpr, function: Callable[..., Any]) -> dict[str, Array]:
    """Each is called after the variable that holds it, or else after the place that uses it."""
    variables, found = _variables_of(function), dict[str, Array]()
    for variable, constant in zip(traced.jaxpr.constvars, traced.consts, strict=True):
        if tracing.is_float(constant):
            users = (x for x in traced.jaxpr.eqns if any(variable is y for y in x.invars))
            place = next(map(tracing.place_of, users), "") or "constant"
            names = [x for x, y in variables.items() if x not in found and _is_same(y, constant)]
            found[names[0] if names else f"{place}.{len(found)}"] = np.asarray(constant)
    return found


def _variables_of(function: Callable[..., Any]) -> dict[str, Any]:
    """The arrays that a function names, by their paths."""
    held: Any = function  # a model of Equinox is a tree of its weights
    if isinstance(function, functools.partial):
        held = {"params": function.args[0] if function.args else function.keywords}
    with contextlib.suppress(TypeError):
        found = inspect.getclosurevars(inspect.unwrap(function))
        held = {**found.globals, **found.nonlocals}
    leaves, _ = jax.tree.flatten_with_path(held)
    return {
        jax.tree_util.keystr(path, simple=True, separator="."): leaf
        for path, leaf in leaves
        if isinstance(leaf, jax.Array | np.ndarray) and tracing.is_float(leaf)
    }


def _is_same(one: Any, other: Any) -> bool:
    return tracing.is_float(other) and np.array_equal(one, other, equal_nan=True)


def _ramp(size: Any) -> Any:
    return jnp.arange(size, dtype=jnp.float32)


def _at_least_f32(array: Any) -> Any:
    return array.astype(jnp.promote_types(array.dtype, jnp.float32))
