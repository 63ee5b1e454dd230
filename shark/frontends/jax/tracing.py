"""Running a traced function again, one equation at a time: by layer, or in another float type.

JAX has no layers, so each run of equations from one place counts as one.
"""

import collections
import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core, source_info_util

from shark.frontends.model import Keep

# Does one equation. It is given the operands, and the place that the equation comes from.
Step = Callable[[Any, list[Any], str], list[Any]]

# The primitives that only call a function, and the parameter that holds it.
CALLS = {
    "jit": "jaxpr",
    "remat2": "jaxpr",
    "closed_call": "call_jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
}
# These may leave no operation in the MLIR, and so no value of their own.
_NO_OPERATION = ("copy", "device_put", "name", "sharding_constraint", "stop_gradient")
_FLOATS = ("float16", "bfloat16", "float32", "float64")
# These depend on how a type lies in memory.
_KEEP_THEIR_TYPES = ("bitcast_convert_type", "nextafter", "pure_callback", "ffi_call")
# jax.numpy, too, sums half-precision values in f32. The others have no half-precision form.
_NEVER_HALF = (
    *("reduce_sum", "reduce_prod", "cholesky", "lu", "eigh", "svd", "qr", "geqrf"),
    *("householder_product", "triangular_solve", "custom_linear_solve"),
)


def _bind(equation: Any, operands: Sequence[Any], params: Mapping[str, Any]) -> list[Any]:
    primitive = equation.primitive
    results = primitive.bind(*operands, **primitive.get_bind_params(dict(params)))
    return list(results) if primitive.multiple_results else [results]


def unchanged(equation: Any, operands: list[Any], place: str) -> list[Any]:
    return _bind(equation, operands, equation.params)


def replay(
    traced: Any,
    arguments: Sequence[Any],
    step: Step,
    scopes: str = "",
    line: str = "",
    calls: Mapping[str, str] = CALLS,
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
        if callee := calls.get(equation.primitive.name):
            results = replay(equation.params[callee], operands, step, own_scopes, own_line, calls)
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


def place_of(equation: Any) -> str:
    return ".".join(filter(None, _scopes(equation))) or _line(equation)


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


def is_float(value: Any) -> bool:
    return str(value.dtype) in _FLOATS


def cast(value: Any, dtype: np.dtype[Any]) -> Any:
    """Floats as `dtype`. A constant that is too large, such as a mask's -1e9, stays finite."""
    target = _target(_dtype(value), dtype)
    if isinstance(value, jax.core.Tracer) or target == _dtype(value):
        return _converted(value, target)
    array = np.asarray(value, _dtype(value))
    if target.itemsize < 8:
        wide, largest = array.astype(np.float64), float(jnp.finfo(target).max)
        array = np.where(np.isfinite(wide), wide.clip(-largest, largest), wide)
    return array.astype(target)


def retyped(traced: Any, arguments: Sequence[Any], dtype: np.dtype[Any]) -> list[Any]:
    return [cast(result, dtype) for result in replay(traced, arguments, in_type(dtype))]


def in_type(dtype: np.dtype[Any]) -> Step:
    def step(equation: Any, operands: list[Any], place: str) -> list[Any]:
        operands = [cast(operand, dtype) for operand in operands]
        if not _stays_as_traced(equation, dtype):
            params = {name: _param(value, dtype) for name, value in equation.params.items()}
            return _bind(equation, operands, params)
        pairs = zip(operands, equation.invars, strict=True)
        own = [_converted(operand, atom.aval.dtype) for operand, atom in pairs]
        return [cast(result, dtype) for result in _bind(equation, own, equation.params)]

    return step


def _dtype(value: Any) -> Any:
    return value.dtype if hasattr(value, "dtype") else jax.typeof(value).dtype


def _converted(value: Any, dtype: Any) -> Any:
    return value if _dtype(value) == dtype else jax.lax.convert_element_type(value, dtype)


def _target(own: Any, dtype: np.dtype[Any]) -> Any:
    if str(own) == "complex64" and dtype == np.float64:
        return np.dtype(np.complex128)
    return dtype if str(own) in _FLOATS else own


def _stays_as_traced(equation: Any, dtype: np.dtype[Any]) -> bool:
    name, atoms = equation.primitive.name, (*equation.invars, *equation.outvars)
    has_complex = any(str(getattr(x.aval, "dtype", "")).startswith("complex") for x in atoms)
    return name in _KEEP_THEIR_TYPES or (
        dtype.itemsize == 2 and (name in _NEVER_HALF or has_complex)
    )


def _param(value: Any, dtype: np.dtype[Any]) -> Any:
    """An equation's parameters hold types, and the bodies of loops, branches and reductions."""
    if isinstance(value, np.dtype):
        return _target(value, dtype)
    if isinstance(value, core.Jaxpr | core.ClosedJaxpr):
        kinds = [x.aval.update(dtype=_target(x.aval.dtype, dtype)) for x in value.invars]
        closed = jax.make_jaxpr(lambda *arguments: retyped(value, arguments, dtype))(*kinds)
        return closed.jaxpr if isinstance(value, core.Jaxpr) else closed
    if isinstance(value, tuple) and any(isinstance(x, core.ClosedJaxpr) for x in value):
        return getattr(value, "_make", tuple)(_param(each, dtype) for each in value)
    return value
