"""Running a traced function again, one equation at a time, with its inner calls inlined."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from jax.extend import core, source_info_util

# Does one equation. It is given the operands, and the place that the equation comes from.
Step = Callable[[Any, list[Any], str], list[Any]]

# The primitives that only call a function, and the parameter that holds it.
_CALLS = {
    "jit": "jaxpr",
    "remat2": "jaxpr",
    "closed_call": "call_jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
}


def bind(equation: Any, operands: Sequence[Any], params: Mapping[str, Any]) -> list[Any]:
    primitive = equation.primitive
    results = primitive.bind(*operands, **primitive.get_bind_params(dict(params)))
    return list(results) if primitive.multiple_results else [results]


def unchanged(equation: Any, operands: list[Any], place: str) -> list[Any]:
    return bind(equation, operands, equation.params)


def replay(
    traced: Any, arguments: Sequence[Any], step: Step, scopes: str = "", line: str = ""
) -> list[Any]:
    """`traced` is a jaxpr, closed or not. `scopes` and `line` are those of its caller.

    An equation's place is its named scopes, such as Flax gives each module, or else its line.
    """
    jaxpr, constants = (
        (traced, ()) if isinstance(traced, core.Jaxpr) else (traced.jaxpr, traced.consts)
    )
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *arguments], strict=True))

    def read(atom: Any) -> Any:
        return atom.val if isinstance(atom, core.Literal) else values[atom]

    for equation in jaxpr.eqns:
        operands = [read(atom) for atom in equation.invars]
        own_scopes = ".".join(filter(None, [scopes, *_scopes(equation)]))
        own_line = _line(equation) or line
        if callee := _CALLS.get(equation.primitive.name):
            results = replay(equation.params[callee], operands, step, own_scopes, own_line)
        else:
            place = own_scopes or own_line
            stack = source_info_util.new_name_stack(place)
            with source_info_util.set_name_stack(stack), equation.ctx.manager:
                results = step(equation, operands, place)
        values.update(zip(equation.outvars, results, strict=True))
    return [read(atom) for atom in jaxpr.outvars]


def _scopes(equation: Any) -> list[str]:
    """Without the marks of transformations, as in vmap(encoder), or the scope of an einsum."""
    scopes = re.sub(r"\w*\(|\)", "", str(equation.source_info.name_stack)).split("/")
    return [scope for scope in scopes if "," not in scope and "->" not in scope]


def _line(equation: Any) -> str:
    """Empty within JAX's own functions."""
    match = re.match(r"(.+?):(\d+)", source_info_util.summarize(equation.source_info))
    return f"{Path(match[1]).name}:{match[2]}" if match else ""
