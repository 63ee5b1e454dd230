"""A function's layers. JAX has none, so each run of equations from one place counts as one."""

import collections
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend import core, source_info_util

from shark.frontends.jax.replay import Step, replay, unchanged
from shark.frontends.model import Keep

# These may leave no operation in the MLIR, and so no value of their own.
_NO_OPERATION = ("copy", "device_put", "name", "sharding_constraint", "stop_gradient")


def flatten(function: Callable[..., Any], inputs: Sequence[Any]) -> Any:
    """The function's jaxpr with no inner calls, and with a place as each equation's scope."""
    traced = jax.make_jaxpr(function)(*inputs)
    return jax.make_jaxpr(lambda *inputs: replay(traced, inputs, unchanged))(*inputs)


def run_by_layer(
    flat: Any, inputs: Sequence[Any], step: Step = unchanged, keep: Keep | None = None
) -> list[Any]:
    """Run a flattened jaxpr with a name for each layer, which an export writes into the MLIR."""
    names, ends = _layers(flat.jaxpr)

    def named(equation: Any, operands: list[Any], place: str) -> list[Any]:
        name = names.get(equation, "constants")
        with source_info_util.set_name_stack(source_info_util.new_name_stack(name)):
            results = step(equation, operands, name)
        if keep and equation in ends and isinstance(results[0].dtype, np.dtype):
            keep(name, [np.asarray(results[0])])
        return results

    return replay(flat, inputs, named)


def _layers(jaxpr: Any) -> tuple[dict[Any, str], set[Any]]:
    """The layer of each equation that matters, and the equations that give a layer's value."""
    names, ends, seen = dict[Any, str](), set(), collections.Counter[str]()
    for place, run in itertools.groupby(_live(jaxpr), lambda x: str(x.source_info.name_stack)):
        seen[place] += 1
        *_, last = equations = list(run)
        names |= dict.fromkeys(equations, place if seen[place] == 1 else f"{place}#{seen[place]}")
        if len(last.outvars) == 1 and last.primitive.name not in _NO_OPERATION:
            ends.add(last)
    return names, ends


def _live(jaxpr: Any) -> list[Any]:
    """The equations that depend on an input and lead to an output."""
    varying, needed, found = set(jaxpr.invars), _variables(jaxpr.outvars), []
    for equation in jaxpr.eqns:
        if _variables(equation.invars) & varying:
            varying.update(equation.outvars)
    for equation in reversed(jaxpr.eqns):
        if needed & varying.intersection(equation.outvars):
            needed |= _variables(equation.invars)
            found.append(equation)
    return found[::-1]


def _variables(atoms: Sequence[Any]) -> set[Any]:
    return {atom for atom in atoms if isinstance(atom, core.Var)}
