"""A function's arguments: pytrees of inputs, weights and constants."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from shark.errors import UsageError
from shark.frontends.jax.precision import cast
from shark.schema.tensors import Array

# What Flax, Haiku and Equinox call the argument that holds a model's weights.
WEIGHT_ARGUMENTS = ("params", "parameters", "weights", "variables", "state", "model")


@dataclass(frozen=True)
class Pytrees:
    tree: Any  # of (positional, keyword)
    leaves: list[Any]
    names: dict[int, str]  # of the leaves that are inputs, by their position

    @property
    def arrays(self) -> list[Array]:
        """The inputs, in the types that JAX gives them: 32 bits, unless x64 is enabled."""
        return [np.array(self.leaves[position]) for position in self.names]

    def with_weights_as(self, dtype: Any) -> "Pytrees":
        leaves = [jnp.asarray(cast(x, dtype)) if _is_array(x) else x for x in self.leaves]
        return dataclasses.replace(self, leaves=leaves)

    def call(self, function: Callable[..., Any], inputs: Sequence[Any]) -> Any:
        given = dict(zip(self.names, inputs, strict=True))
        leaves = [given.get(position, leaf) for position, leaf in enumerate(self.leaves)]
        positional, keyword = jax.tree.unflatten(self.tree, leaves)
        return function(*positional, **keyword)


def of_example(function: Callable[..., Any], example: Sequence[Any]) -> Pytrees:
    """A lone mapping holds keywords, if its keys are the function's arguments."""
    signature = inspect.signature(function)
    positional, keyword = tuple(example), {}
    lone = example[0] if len(example) == 1 else None
    if isinstance(lone, Mapping) and lone.keys() <= signature.parameters.keys():
        positional, keyword = (), dict(lone)
    try:
        signature.bind(*positional, **keyword)
    except TypeError as error:
        raise UsageError(
            f"the example inputs do not fit the function{signature}: {error}"
        ) from error
    own = [x.name for x in signature.parameters.values() if x.kind <= x.POSITIONAL_OR_KEYWORD]
    own += [f"input{index}" for index in range(len(own), len(positional))]
    found, tree = jax.tree.flatten_with_path((positional, keyword))
    inputs = []
    for position, ((_, top, *inner), leaf) in enumerate(found):
        argument = top.key if keyword else own[top.idx]
        if _is_array(leaf) and argument not in WEIGHT_ARGUMENTS:
            inputs.append((position, argument, name_of(inner, argument)))
    if keyword:  # a pytree sorts its keys
        inputs.sort(key=lambda each: list(signature.parameters).index(each[1]))
    if not inputs:
        raise UsageError(
            "expected an array among the example inputs, found only constants and weights; "
            f"an argument holds weights if it is called {', '.join(WEIGHT_ARGUMENTS)}"
        )
    names = {position: name for position, _, name in inputs}
    # As under jax.jit: a NumPy array could not be indexed by a traced one.
    return Pytrees(tree, [jnp.asarray(x) if _is_array(x) else x for _, x in found], names)


def name_of(path: Sequence[Any], start: str = "") -> str:
    """A leaf's place in its pytree, such as batch.ids"""
    inner = jax.tree_util.keystr(tuple(path), simple=True, separator=".")
    return ".".join(filter(None, [start, inner]))


def _is_array(leaf: Any) -> bool:
    """A random key is not: it stays as the recipe made it."""
    is_array = isinstance(leaf, jax.Array | np.ndarray | np.generic)
    return is_array and not jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
